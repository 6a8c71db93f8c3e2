#include "backends/mpi/task.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "runtime/host_reducer.h"

namespace infini::mpi {
namespace {

using ccl::Collective;
using ccl::CommError;
using ccl::Signature;

constexpr std::size_t kAlignment = ccl::Pieces::kAlignment;
constexpr std::size_t kHeaderBytes = kAlignment;
static_assert(sizeof(Signature) <= kHeaderBytes);

// The most data in one MPI message. A channel's collectives take about 8 MiB in all.
std::size_t Capacity(const Signature& signature, int ranks) {
  constexpr std::size_t kLargest = std::size_t{1} << 20;
  if (signature.IsMessage()) return kLargest;
  return std::min(kLargest, 4 * kLargest / ranks / kAlignment * kAlignment);
}

// Slices spare a rank from sending a whole block to each of the others.
bool IsWorthSlicing(const Signature& signature, int ranks) {
  constexpr std::size_t kFewestBytes = std::size_t{128} << 10;
  const ccl::CollectiveTraits& traits = signature.traits();
  return !signature.IsMessage() && !traits.scatters && !traits.gathers && ranks > 2 &&
         signature.block_bytes() >= kFewestBytes / ranks;
}

}  // namespace

Task::Task(Channel& channel, const ccl::Call& call)
    : channel_(&channel),
      call_(call),
      capacity_(Capacity(call.signature, channel.ranks())),
      sliced_(IsWorthSlicing(call.signature, channel.ranks())),
      pieces_(call.signature, sliced_ ? capacity_ * channel.ranks() : capacity_) {}

bool Task::Advance() {
  channel_->RequireSound();
  if (memory_ == nullptr) {
    const std::size_t slots = call_.signature.IsMessage() ? 1 : 2 * channel_->ranks();
    memory_ = channel_->Memory(call_.lane(), slots * (kHeaderBytes + capacity_));
    // Reserved, so that no request is lost between its start and its entry.
    transfers_.reserve(slots);
  } else {
    if (!Poll()) return false;
    FinishRound();
    spreading_ = sliced_ && !spreading_;
    done_ = !spreading_ && !pieces_.Next();
  }
  if (!done_) StartRound();
  return true;
}

void Task::Abandon(infinicclResult_t result, std::string_view reason) noexcept {
  if (done_) return;
  channel_->Fail(result, reason);
  if (IsFinalized()) return;
  for (Transfer& transfer : transfers_) {
    if (transfer.request == MPI_REQUEST_NULL) continue;
    if (transfer.incoming) MPI_Cancel(&transfer.request);
    MPI_Request_free(&transfer.request);
  }
}

std::byte* Task::Slot(int index) const {
  const std::size_t slot = call_.signature.IsMessage() ? 0 : index;
  return memory_ + slot * (kHeaderBytes + capacity_) + kHeaderBytes;
}

std::byte* Task::Inbox(int peer) const { return Slot(peer); }

std::byte* Task::Outbox(int peer) const { return Slot(channel_->ranks() + peer); }

const std::byte* Task::Input(int block) const {
  return static_cast<const std::byte*>(call_.send) + pieces_.OffsetIn(block);
}

std::byte* Task::Output(int block) const {
  return static_cast<std::byte*>(call_.recv) + pieces_.OffsetIn(block);
}

ccl::Slice Task::ShareOf(int rank) const {
  const std::size_t size = pieces_.size();
  if (!sliced_) return {0, call_.signature.Takes(rank) ? size : 0};
  return ccl::SliceOf(size, rank, channel_->ranks());
}

void Task::StartRound() {
  round_start_ = Patience::Clock::now();
  const Signature& signature = call_.signature;
  if (signature.collective == Collective::kRecv) return Receive(signature.peer);
  if (signature.collective != Collective::kSend) return StartCollectiveRound();
  if (pieces_.size() > 0) std::memcpy(Outbox(0), Input(0), pieces_.size());
  std::memcpy(Outbox(0) - kHeaderBytes, &signature, sizeof(signature));
  Send(Outbox(0), pieces_.size(), signature.peer);
}

// Every pair exchanges a message, if need be a bare signature, so any disagreement is seen by all.
void Task::StartCollectiveRound() {
  const Signature& signature = call_.signature;
  const int rank = channel_->rank();
  const int ranks = channel_->ranks();
  for (int step = 1; step < ranks; ++step) Receive((rank + ranks - step) % ranks);
  if (spreading_) {
    for (int step = 1; step < ranks; ++step) {
      const int peer = (rank + step) % ranks;
      Send(Outbox(rank), signature.Takes(peer) ? ShareOf(rank).size : 0, peer);
    }
    return;
  }
  std::memcpy(Outbox(rank) - kHeaderBytes, &signature, sizeof(signature));
  for (int step = 1; step <= ranks; ++step) {
    const int peer = (rank + step) % ranks;
    const ccl::Slice share = ShareOf(peer);
    const std::size_t size = signature.Gives(rank) ? share.size : 0;
    std::byte* data = peer == rank ? Inbox(rank) : Outbox(peer);
    std::memcpy(data - kHeaderBytes, &signature, sizeof(signature));
    if (size > 0) {
      std::memcpy(data, Input(signature.traits().scatters ? peer : 0) + share.offset, size);
    }
    if (peer != rank) Send(data, size, peer);
  }
}

void Task::FinishRound() {
  const Signature& signature = call_.signature;
  if (signature.collective == Collective::kSend) return;
  if (signature.collective != Collective::kRecv) return FinishCollectiveRound();
  if (pieces_.size() > 0) std::memcpy(Output(0), Inbox(0), pieces_.size());
}

void Task::FinishCollectiveRound() {
  const Signature& signature = call_.signature;
  const int rank = channel_->rank();
  if (pieces_.size() == 0) return;
  if (sliced_ && !spreading_) return Combine(Outbox(rank), ShareOf(rank).size);
  if (!signature.Takes(rank)) return;
  if (!sliced_ && !signature.traits().gathers) return Combine(Output(0), pieces_.size());
  for (int peer = 0; peer < channel_->ranks(); ++peer) {
    if (sliced_) {
      const ccl::Slice slice = ShareOf(peer);
      std::memcpy(Output(0) + slice.offset, peer == rank ? Outbox(rank) : Inbox(peer), slice.size);
    } else {
      std::memcpy(Output(peer), Inbox(peer), pieces_.size());
    }
  }
}

// The reduction of what came, or what came from the root.
void Task::Combine(std::byte* output, std::size_t size) const {
  const Signature& signature = call_.signature;
  if (!signature.traits().reduces) {
    std::memcpy(output, Inbox(signature.peer), size);
    return;
  }
  std::vector<const void*> inputs(channel_->ranks());
  for (int peer = 0; peer < channel_->ranks(); ++peer) inputs[peer] = Inbox(peer);
  rt::GetHostReducer()(signature.dtype, signature.reduction, inputs, output, size);
}

void Task::Send(std::byte* data, std::size_t size, int peer) {
  const bool is_message = call_.signature.IsMessage();
  Transfer& transfer = transfers_.emplace_back(Transfer{MPI_REQUEST_NULL, peer, false});
  // As on every transport, a send waits for its receive.
  Check("a send",
        (is_message ? MPI_Issend : MPI_Isend)(
            data - kHeaderBytes, static_cast<int>(kHeaderBytes + size), MPI_BYTE, peer,
            is_message ? kMessageTag : kCollectiveTag, channel_->comm(), &transfer.request));
}

void Task::Receive(int peer) {
  Transfer& transfer = transfers_.emplace_back(Transfer{MPI_REQUEST_NULL, peer, true});
  Check("a receive",
        MPI_Irecv(Inbox(peer) - kHeaderBytes, static_cast<int>(kHeaderBytes + capacity_), MPI_BYTE,
                  peer, call_.signature.IsMessage() ? kMessageTag : kCollectiveTag,
                  channel_->comm(), &transfer.request));
}

void Task::CheckAgreement(int peer) const {
  Signature theirs;
  std::memcpy(&theirs, Inbox(peer) - kHeaderBytes, sizeof(theirs));
  Signature expected = call_.signature;
  if (expected.IsMessage()) {
    expected.collective = Collective::kSend;
    expected.peer = channel_->rank();
  }
  if (theirs == expected) return;
  throw CommError(
      infinicclInvalidUsage,
      Concat("ranks disagree: rank ", channel_->rank(), " called ", call_.signature.ToString(),
             ", but rank ", peer, " called ", theirs.ToString()));
}

// True once the round's transfers are done.
bool Task::Poll() {
  for (Transfer& transfer : transfers_) {
    if (IsDone(transfer.request) && transfer.incoming) CheckAgreement(transfer.peer);
  }
  std::erase_if(transfers_, [](const Transfer& one) { return one.request == MPI_REQUEST_NULL; });
  if (transfers_.empty()) return true;
  const auto waited = Patience::Clock::now() - round_start_;
  if (waited > std::chrono::milliseconds(1)) channel_->Listen();
  if (waited <= channel_->options().timeout) return false;
  std::set<int> absent;
  for (const Transfer& transfer : transfers_) absent.insert(transfer.peer);
  throw CommError(infinicclRemoteError,
                  Concat(Lateness(channel_->rank(), channel_->options()),
                         call_.signature.ToString(), "; absent ranks: ", Join(absent)));
}

void Drive(std::vector<std::vector<Task>>& lanes) {
  const auto abandon = [&](const auto& explain) {
    const auto lock = LockLibrary();
    for (std::vector<Task>& lane : lanes) {
      for (Task& task : lane) explain(task);
    }
  };
  try {
    std::vector<std::size_t> finished(lanes.size());
    std::size_t busy = lanes.size();
    for (Patience patience; busy > 0; patience.Pause()) {
      const auto lock = LockLibrary();
      for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
        if (finished[lane] == lanes[lane].size()) continue;
        Task& task = lanes[lane][finished[lane]];
        if (task.Advance()) patience.Renew();
        if (task.done() && ++finished[lane] == lanes[lane].size() && --busy == 0) return;
      }
    }
  } catch (const CommError& error) {
    abandon([&](Task& task) { task.Abandon(error.result(), error.what()); });
    throw;
  } catch (...) {
    abandon([](Task& task) {
      task.Abandon(infinicclRemoteError,
                   Concat("rank ", task.channel().rank(), " was interrupted"));
    });
    throw;
  }
}

}  // namespace infini::mpi
