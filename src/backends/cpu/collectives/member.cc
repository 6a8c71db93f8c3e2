#include "backends/cpu/collectives/member.h"

#include <sys/uio.h>

#include <random>
#include <thread>

#include "backends/cpu/collectives/copies.h"
#include "runtime/fork_count.h"

namespace infini::cpu {
namespace {

// Unlike a pid, it differs between containers too.
std::uint64_t ProcessNumber() {
  static const std::uint64_t random = [] {
    std::random_device entropy;
    return std::uint64_t{entropy()} << 32 | entropy();
  }();
  return (random + static_cast<std::uint64_t>(getpid())) | std::uint64_t{1} << 63;
}

}  // namespace

Member::Member(std::shared_ptr<Segment> segment, std::shared_ptr<Presence> presence, int rank,
               const ccl::Options& options)
    : sends(segment->ranks()),
      receives(segment->ranks()),
      inputs(segment->ranks()),
      outputs(segment->ranks()),
      segment_(std::move(segment)),
      presence_(std::move(presence)),
      rank_(rank),
      options_(options),
      shares_addresses_(presence_ == nullptr),
      reads_peers_(presence_ == nullptr),
      fork_count_(ForkCount()) {
  seat().process = ProcessNumber();
  seat().probe = &seat().process;
}

Member::~Member() {
  // A forked child must not speak for its parent.
  if (ForkCount() != fork_count_) return;
  seat().state.store(Seat::State::kLeft);
  Notify();
}

// Containers and ptrace restrictions often forbid reading another process.
void Member::ProbePeers() {
  pids_.assign(ranks(), 0);
  bool readable = tuning_.reads_processes;
  for (int peer = 0; peer < ranks(); ++peer) {
    if (IsLocal(peer)) continue;
    pids_[peer] = presence_->Find(peer).value_or(0);
    const Seat& other = segment_->seat(peer);
    std::uint64_t process = 0;
    readable = readable && TryRead(peer, &process, other.probe, sizeof(process)) &&
               process == other.process;
  }
  seat().reads_peers = readable;
}

void Member::LearnReach() {
  shares_addresses_ = reads_peers_ = true;
  for (int peer = 0; peer < ranks(); ++peer) {
    shares_addresses_ = shares_addresses_ && IsLocal(peer);
    reads_peers_ = reads_peers_ && segment_->seat(peer).reads_peers;
  }
}

bool Member::HasDied(int peer) const {
  return presence_ != nullptr && !presence_->Find(peer) && !HasLeft(peer);
}

void Member::Fail(infinicclResult_t result, std::string_view reason) noexcept {
  std::call_once(failing_, [&] {
    seat().failure = result;
    reason.copy(seat().failure_text.data(), seat().failure_text.size() - 1);
    int nobody = 0;
    segment_->header().failed_by.compare_exchange_strong(nobody, rank_ + 1);
    Notify();
  });
}

void Member::ThrowFailure() const {
  const Seat& first = segment_->seat(segment_->header().failed_by.load() - 1);
  throw ccl::CommError(first.failure, first.failure_text.data());
}

// Needs no deadline: these are copies by threads of this process. Other processes only read.
void Member::AwaitPeerAccesses() const noexcept {
  for (int peer = 0; peer < ranks(); ++peer) {
    const Seat& other = segment_->seat(peer);
    while (other.accesses.load() != 0 && IsLocal(peer)) std::this_thread::yield();
  }
}

bool Member::TryRead(int peer, void* to, const void* from, std::size_t size) const {
  // One call moves at most 2 GiB.
  for (std::size_t done = 0; done < size;) {
    const iovec local{static_cast<char*>(to) + done, size - done};
    const iovec remote{const_cast<char*>(static_cast<const char*>(from)) + done, size - done};
    const ssize_t read = process_vm_readv(pids_[peer], &local, 1, &remote, 1, 0);
    if (read <= 0) return false;
    done += read;
  }
  return true;
}

void Member::Pull(int peer, std::byte* to, const std::byte* from, std::size_t size) {
  if (shares_addresses_ || IsLocal(peer)) return CopyBytes(to, from, size);
  const bool read = TryRead(peer, to, from, size);
  if (!read) {
    Fail(infinicclRemoteError,
         errno == ESRCH ? Concat("rank ", NameOf(peer), " died")
                        : Concat("the buffer of rank ", NameOf(peer), " cannot be read"));
  }
  // A peer whose call has failed may have reused its buffer meanwhile.
  if (HasFailed()) ThrowFailure();
}

}  // namespace infini::cpu
