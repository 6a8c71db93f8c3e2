#include "backends/mpi/strand.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/host_reducer.h"

namespace infini::mpi {
namespace {

using ccl::Collective;
using ccl::Signature;

std::size_t SlotBytes(const Route& route) { return kHeaderBytes + route.message_bytes; }

void Copy(std::byte* to, const std::byte* from, std::size_t size) {
  if (size > 0 && to != from) std::memcpy(to, from, size);
}

}  // namespace

std::size_t Strand::MemoryBytes(const Signature& signature, const Route& route) {
  return (signature.IsMessage() ? 1 : 2 * static_cast<std::size_t>(route.ranks)) * SlotBytes(route);
}

Strand::Strand(Channel& channel, const ccl::Call& call, const Route& route, int index,
               std::byte* memory)
    : channel_(channel),
      call_(call),
      route_(route),
      rank_(channel.rank()),
      ranks_(channel.ranks()),
      tag_((call.signature.IsMessage() ? kMessageTag : kCollectiveTag) + index),
      memory_(memory) {
  // So that no request is lost between its start and its entry.
  transfers_.reserve(2 * static_cast<std::size_t>(ranks_));
}

void Strand::Start(std::size_t offset) {
  offset_ = offset;
  ++pieces_;
  size_ = std::min(route_.piece_bytes, signature().block_bytes() - offset);
  is_idle_ = has_heard_all_ = spreads_slices_ = false;
  if (!signature().IsMessage()) return StartExchange();
  if (signature().collective == Collective::kRecv) return Receive(Slot(0), signature().peer);
  Copy(Slot(0), Input(0), size_);
  std::memcpy(Slot(0) - kHeaderBytes, &signature(), sizeof(Signature));
  Send(Slot(0), size_, signature().peer);
}

bool Strand::Poll() {
  for (Transfer& transfer : transfers_) {
    if (IsDone(transfer.request) && transfer.inbox != nullptr) CheckAgreement(transfer);
  }
  std::erase_if(transfers_, [](const Transfer& one) { return one.request == MPI_REQUEST_NULL; });
  return transfers_.empty();
}

void Strand::Continue() {
  if (signature().IsMessage()) {
    if (signature().collective == Collective::kRecv) Copy(Output(0), Slot(0), size_);
    is_idle_ = has_heard_all_ = true;
    return;
  }
  if (reach_ > 0) {
    FinishRelayRound();
    reach_ *= 2;
    if (reach_ < ranks_) return StartRelayRound();
  }
  has_heard_all_ = true;
  FinishExchange();
}

std::set<int> Strand::Absent() const {
  if (reach_ > 0 && !channel_.silent_ranks().empty()) return channel_.silent_ranks();
  std::set<int> absent;
  for (const Transfer& transfer : transfers_) absent.insert(transfer.peer);
  return absent;
}

void Strand::Abandon() noexcept {
  for (Transfer& transfer : transfers_) Release(transfer.request, transfer.inbox != nullptr);
}

std::byte* Strand::Slot(int index) const {
  return memory_ + index * SlotBytes(route_) + kHeaderBytes;
}

const std::byte* Strand::Input(int block) const {
  return static_cast<const std::byte*>(call_.send) + block * signature().block_bytes() + offset_;
}

std::byte* Strand::Output(int block) const {
  return static_cast<std::byte*>(call_.recv) + block * signature().block_bytes() + offset_;
}

ccl::Slice Strand::SliceOf(int rank) const {
  return route_.is_sliced ? ccl::SliceOf(size_, rank, ranks_) : ccl::Slice{0, size_};
}

std::size_t Strand::PartBytes(int from, int to) const {
  if (spreads_slices_) return signature().Takes(to) ? SliceOf(from).size : 0;
  const bool is_needed = route_.is_sliced || signature().Takes(to);
  return is_needed && signature().Gives(from) ? SliceOf(to).size : 0;
}

const std::byte* Strand::PartFor(int to) const {
  if (spreads_slices_) return Outbox(0);
  return Input(signature().traits().scatters ? to : 0) + SliceOf(to).offset;
}

const std::byte* Strand::PartFrom(int from) const {
  if (reach_ > 0) return Shelf((from - rank_ + ranks_) % ranks_);
  return from == rank_ ? PartFor(rank_) : Inbox(from);
}

void Strand::StartExchange() {
  part_bytes_ = SliceOf(0).size;
  reach_ = route_.Relays(part_bytes_, Deals()) ? 1 : 0;
  reach_ > 0 ? StartRelays() : StartDirectRound();
}

// In a call's first exchange every pair has a message, if need be a bare signature.
void Strand::StartDirectRound() {
  const bool is_first = offset_ == 0 && !spreads_slices_;
  for (int step = 1; step < ranks_; ++step) {
    const int peer = (rank_ + step) % ranks_;
    if (is_first || PartBytes(peer, rank_) > 0) Receive(Inbox(peer), peer);
  }
  const bool deals = Deals();
  bool is_staged = false;
  if (!deals) std::memcpy(Outbox(0) - kHeaderBytes, &signature(), sizeof(Signature));
  for (int step = 1; step < ranks_; ++step) {
    const int peer = (rank_ - step + ranks_) % ranks_;
    const std::size_t size = PartBytes(rank_, peer);
    if (size == 0 && !is_first) continue;
    std::byte* outbox = Outbox(deals ? peer : 0);
    if (deals) std::memcpy(outbox - kHeaderBytes, &signature(), sizeof(Signature));
    if (size > 0 && (deals || !std::exchange(is_staged, true))) Copy(outbox, PartFor(peer), size);
    Send(outbox, size, peer);
  }
}

// A dealt part starts on the shelf of the distance that it has to go.
void Strand::StartRelays() {
  const bool gives = spreads_slices_ || signature().Gives(rank_);
  for (int distance = 0; distance < (Deals() ? ranks_ : 1); ++distance) {
    const int to = (rank_ - distance + ranks_) % ranks_;
    const std::size_t size = gives ? SliceOf(to).size : 0;
    if (size > 0) Copy(Shelf(distance), PartFor(to), size);
    std::memset(Shelf(distance) + size, 0, part_bytes_ - size);
  }
  std::memcpy(Outbox(0) - kHeaderBytes, &signature(), sizeof(Signature));
  std::memcpy(Shelf(0) - kHeaderBytes, &signature(), sizeof(Signature));
  StartRelayRound();
}

void Strand::StartRelayRound() {
  Receive(Inbox(0), (rank_ + reach_) % ranks_);
  const int to = (rank_ - reach_ + ranks_) % ranks_;
  if (!Deals()) return Send(Shelf(0), std::min(reach_, ranks_ - reach_) * part_bytes_, to);
  std::size_t size = 0;
  for (int distance = reach_; distance < ranks_; distance = (distance + 1) | reach_) {
    Copy(Outbox(0) + size, Shelf(distance), part_bytes_);
    size += part_bytes_;
  }
  Send(Outbox(0), size, to);
}

void Strand::FinishRelayRound() const {
  if (!Deals())
    return Copy(Shelf(reach_), Inbox(0), std::min(reach_, ranks_ - reach_) * part_bytes_);
  const std::byte* next = Inbox(0);
  for (int distance = reach_; distance < ranks_; distance = (distance + 1) | reach_) {
    Copy(Shelf(distance), next, part_bytes_);
    next += part_bytes_;
  }
}

void Strand::FinishExchange() {
  if (route_.is_sliced && !spreads_slices_) {
    Combine(Outbox(0), SliceOf(rank_).size);
    spreads_slices_ = true;
    return StartExchange();
  }
  is_idle_ = true;
  if (size_ == 0 || !signature().Takes(rank_)) return;
  if (!route_.is_sliced && !signature().traits().gathers) return Combine(Output(0), size_);
  // The rank's own part goes first, before another can overwrite it.
  for (int step = 0; step < ranks_; ++step) {
    const int peer = (rank_ + step) % ranks_;
    const ccl::Slice slice = SliceOf(peer);
    Copy(Output(route_.is_sliced ? 0 : peer) + slice.offset, PartFrom(peer), slice.size);
  }
}

// The reduction of what came, or what came from the root.
void Strand::Combine(std::byte* output, std::size_t size) const {
  if (!signature().traits().reduces) return Copy(output, PartFrom(signature().peer), size);
  std::vector<const void*> inputs(ranks_);
  for (int peer = 0; peer < ranks_; ++peer) inputs[peer] = PartFrom(peer);
  rt::GetHostReducer()(signature().dtype, signature().reduction, inputs, output, size);
}

void Strand::Send(std::byte* data, std::size_t size, int peer) {
  // As on every transport, a send waits for its receive. Now and then any piece does, or MPI would
  // have to keep all that a rank which only gives has sent ahead.
  constexpr std::size_t kPiecesAhead = 16;
  const bool awaits = (signature().IsMessage() && offset_ == 0) || pieces_ % kPiecesAhead == 0;
  transfers_.push_back(
      {channel_.Send(data - kHeaderBytes, kHeaderBytes + size, peer, tag_, awaits), peer, nullptr});
}

void Strand::Receive(std::byte* inbox, int peer) {
  transfers_.push_back(
      {channel_.Receive(inbox - kHeaderBytes, SlotBytes(route_), peer, tag_), peer, inbox});
}

void Strand::CheckAgreement(const Transfer& transfer) const {
  Signature theirs;
  std::memcpy(&theirs, transfer.inbox - kHeaderBytes, sizeof(theirs));
  Signature expected = signature();
  if (expected.IsMessage()) {
    expected.collective = Collective::kSend;
    expected.peer = rank_;
  }
  if (theirs == expected) return;
  throw ccl::CommError(infinicclInvalidUsage,
                       Concat("ranks disagree: rank ", rank_, " called ", signature().ToString(),
                              ", but rank ", transfer.peer, " called ", theirs.ToString()));
}

}  // namespace infini::mpi
