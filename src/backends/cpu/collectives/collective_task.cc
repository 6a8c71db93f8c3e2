#include "backends/cpu/collectives/collective_task.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/cpu/collectives/reducer.h"

namespace infini::cpu {
namespace {

using ccl::Collective;

constexpr std::size_t kLine = 64;
constexpr std::size_t kPieceBytes = std::size_t{128} << 10;
// From this size, each of many ranks reduces a slice rather than all of it.
constexpr std::size_t kLeastSliced = 16384;

void PrefetchToWrite(const void* address) {
#ifdef __x86_64__
  // The compiler's form is a plain prefetch here; processors without this one ignore it.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// Whether using peers' own buffers repays one more round. Between processes that takes a system
// call, which beats two overlapping copies only where each rank has a block of its own to copy.
bool PrefersDirect(const Member& member, const ccl::Signature& signature) {
  const std::size_t size = signature.block_bytes();
  if (member.shares_addresses()) return size >= 8192;
  const ccl::CollectiveTraits& traits = signature.traits();
  if (!member.reads_peers() || size < 2 * kPieceBytes || traits.reduces || traits.to_root)
    return false;
  return traits.gathers ? size < (std::size_t{8} << 20) : traits.scatters;
}

}  // namespace

int CollectiveTask::Awaited() {
  if (round_ == Round::kNone) return -1;
  for (; heard_ < member().ranks(); ++heard_) {
    if (heard_ != member().rank() && PostOf(heard_).number.load() != member().posts) return heard_;
  }
  return -1;
}

std::vector<int> CollectiveTask::Absent() {
  std::vector<int> absent;
  for (int rank = heard_; round_ != Round::kNone && rank < member().ranks(); ++rank) {
    if (PostOf(rank).number.load() != member().posts) absent.push_back(rank);
  }
  return absent;
}

void CollectiveTask::Advance() {
  if (round_ == Round::kNone) return Start();
  if (!std::exchange(agreed_, true)) CheckAgreement();
  if (round_ == Round::kFinished) return Finish();
  if (round_ == Round::kSlices) return ReduceSlice();
  if (round_ == Round::kAddresses) {
    if (!IsSafeInPlace()) return PostPiece();
    member().WithPeerBuffers(
        [&] { signature().traits().reduces ? ReduceDirectly() : PullBlocks(); });
    return Publish(Round::kFinished);
  }
  ReclaimNextPlace();
  round_ == Round::kPiece ? TakePiece() : TakeSlices();
  offset_ += length_;
  if (offset_ == signature().block_bytes()) return Finish();
  round_ == Round::kPiece ? PostPiece() : PostSlices();
}

// The choice rests on the signature alone, and any first round shows that to the others.
void CollectiveTask::Start() {
  if (PrefersDirect(member(), signature())) {
    member().seat().posts[(member().posts + 1) % 2].buffers = {send(), recv()};
    return Publish(Round::kAddresses);
  }
  const bool sliced = signature().collective == Collective::kAllReduce && member().ranks() > 2 &&
                      signature().block_bytes() >= kLeastSliced;
  sliced ? PostSlices() : PostPiece();
}

void CollectiveTask::CheckAgreement() const {
  const auto call_of = [&](int rank) -> const ccl::Signature& {
    return rank == member().rank() ? signature() : PostOf(rank).signature;
  };
  for (int rank = 1; rank < member().ranks(); ++rank) {
    if (call_of(rank) != call_of(0)) FailToAgree(0, call_of(0), rank, call_of(rank));
  }
}

void CollectiveTask::Publish(Round round) {
  round_ = round;
  heard_ = 0;
  ++member().posts;
  Post& post = PostOf(member().rank());
  post.signature = signature();
  member().Publish(post, member().posts);
}

// Peers have finished with the other place, but still hold its cache lines. Taking them back now
// spares the next post that wait.
void CollectiveTask::ReclaimNextPlace() const {
  constexpr std::size_t kMostBytes = 512;
  const std::uint64_t post = member().posts + 1;
  PrefetchToWrite(&member().seat().posts[post % 2]);
  if (length_ <= sizeof(Post::data) || length_ > kMostBytes) return;
  const std::byte* stage = member().segment().stage(member().rank(), post);
  for (std::size_t i = 0; i < length_; i += kLine) PrefetchToWrite(stage + i);
}

// Short enough that the ranks' copies in and out overlap, and stay in cache.
std::size_t CollectiveTask::piece_bytes() const {
  const bool per_rank = signature().traits().scatters;
  const std::size_t room = Segment::kStageBytes / (per_rank ? member().ranks() : 1);
  return std::min(kPieceBytes, room / kLine * kLine);
}

// Where `from` puts the piece that is meant for `to`. The shortest travel in the post itself.
std::byte* CollectiveTask::Staged(int from, int to, std::uint64_t post) const {
  const Segment& segment = member().segment();
  const bool scatters = signature().traits().scatters;
  const std::size_t place = scatters ? to - (to > from ? 1 : 0) : 0;
  if (length_ * (scatters ? member().ranks() - 1 : 1) <= sizeof(Post::data)) {
    return segment.seat(from).posts[post % 2].data.data() + place * length_;
  }
  return segment.stage(from, post) + place * ((length_ + kLine - 1) / kLine * kLine);
}

// A piece is posted before the same piece of `recv` is written, so any call may be in place.
void CollectiveTask::PostPiece() {
  const int rank = member().rank();
  const std::size_t block = signature().block_bytes();
  length_ = block <= kLine ? block : std::min(piece_bytes(), block - offset_);
  const ccl::CollectiveTraits& traits = signature().traits();
  const bool is_sole_taker = traits.to_root && signature().peer == rank;
  if (signature().Gives(rank) && !is_sole_taker && length_ > 0) {
    for (int to = 0; to < (traits.scatters ? member().ranks() : 1); ++to) {
      if (traits.scatters && to == rank) continue;
      std::memcpy(Staged(rank, to, member().posts + 1), send() + to * block + offset_, length_);
    }
  }
  Publish(Round::kPiece);
}

void CollectiveTask::TakePiece() const {
  const int rank = member().rank();
  if (!signature().Takes(rank) || length_ == 0) return;
  const ccl::CollectiveTraits& traits = signature().traits();
  const std::size_t block = signature().block_bytes();
  const auto piece_of = [&](int from) -> const std::byte* {
    if (from != rank) return Staged(from, rank, member().posts);
    return send() + (traits.scatters ? rank * block : 0) + offset_;
  };
  if (traits.reduces) {
    for (int from = 0; from < member().ranks(); ++from) member().inputs[from] = piece_of(from);
    void* output = recv() + offset_;
    return Reduce({signature().dtype, signature().reduction, member().inputs, {&output, 1}},
                  length_);
  }
  if (traits.from_root) return CopyBytes(recv() + offset_, piece_of(signature().peer), length_);
  // The rank's own piece goes first, before another can overwrite it.
  for (int turn = 0, from = rank; turn < member().ranks(); ++turn, ++from) {
    if (from == member().ranks()) from = 0;
    CopyBytes(recv() + from * block + offset_, piece_of(from), length_);
  }
}

// The round's part of the block is cut into slices of this length; late ones are short or empty.
std::size_t CollectiveTask::slice_bytes() const {
  return ((length_ - 1) / (kLine * member().ranks()) + 1) * kLine;
}

std::size_t CollectiveTask::SliceBytes(int rank) const {
  return std::min(slice_bytes(), length_ - std::min(length_, rank * slice_bytes()));
}

void CollectiveTask::PostSlices() {
  const int rank = member().rank();
  length_ = std::min(Segment::kStageBytes, signature().block_bytes() - offset_);
  std::byte* stage = member().segment().stage(rank, member().posts + 1);
  const std::size_t own = std::min(length_, rank * slice_bytes());
  const std::size_t after = own + SliceBytes(rank);
  std::memcpy(stage, send() + offset_, own);
  std::memcpy(stage + after, send() + offset_ + after, length_ - after);
  Publish(Round::kSlices);
}

void CollectiveTask::ReduceSlice() {
  const int rank = member().rank();
  const Segment& segment = member().segment();
  const std::size_t start = std::min(length_, rank * slice_bytes());
  for (int from = 0; from < member().ranks(); ++from) {
    member().inputs[from] =
        (from == rank ? send() + offset_ : segment.stage(from, member().posts)) + start;
  }
  const std::array<void*, 2> outputs = {recv() + offset_ + start,
                                        segment.stage(rank, member().posts + 1)};
  Reduce({signature().dtype, signature().reduction, member().inputs, outputs}, SliceBytes(rank));
  Publish(Round::kReducedSlice);
}

void CollectiveTask::TakeSlices() const {
  for (int from = 0; from < member().ranks(); ++from) {
    if (from == member().rank() || SliceBytes(from) == 0) continue;
    std::memcpy(recv() + offset_ + from * slice_bytes(),
                member().segment().stage(from, member().posts), SliceBytes(from));
  }
}

// Whether no rank will overwrite what another has yet to read.
bool CollectiveTask::IsSafeInPlace() const {
  const ccl::CollectiveTraits& traits = signature().traits();
  if (!traits.scatters && !traits.gathers) return true;
  for (int rank = 0; rank < member().ranks(); ++rank) {
    const Post::Buffers& buffers = PostOf(rank).buffers;
    const bool has_both = signature().Gives(rank) && signature().Takes(rank);
    // For rank 0, the start of a buffer is its own block.
    if (has_both && buffers.send == buffers.recv &&
        (rank > 0 || traits.scatters == traits.gathers)) {
      return false;
    }
  }
  return true;
}

void CollectiveTask::PullBlocks() const {
  const int rank = member().rank();
  if (!signature().Takes(rank)) return;
  const ccl::CollectiveTraits& traits = signature().traits();
  const std::size_t block = signature().block_bytes();
  // Each rank starts with the next, so that they do not all read from one at a time.
  for (int turn = 1; turn <= member().ranks(); ++turn) {
    const int from = (rank + turn) % member().ranks();
    if (!signature().Gives(from)) continue;
    member().Pull(from, recv() + (traits.gathers ? from * block : 0),
                  PostOf(from).buffers.send + (traits.scatters ? rank * block : 0), block);
  }
}

// One rank alone reads and writes each element, so all get the same bits, in place too.
void CollectiveTask::ReduceDirectly() const {
  const int rank = member().rank();
  const int ranks = member().ranks();
  const std::size_t block = signature().block_bytes();
  const bool scatters = signature().traits().scatters;
  const std::size_t slice = scatters ? block : ((block - 1) / (kLine * ranks) + 1) * kLine;
  const std::size_t start = scatters ? rank * block : std::min(block, rank * slice);
  std::size_t takers = 0;
  for (int peer = 0; peer < ranks; ++peer) {
    const Post::Buffers& buffers = PostOf(peer).buffers;
    member().inputs[peer] = buffers.send + start;
    if (scatters ? peer == rank : signature().Takes(peer)) {
      member().outputs[takers++] = buffers.recv + (scatters ? 0 : start);
    }
  }
  ReduceInParallel({signature().dtype, signature().reduction, member().inputs,
                    std::span(member().outputs).first(takers)},
                   scatters ? block : std::min(slice, block - start));
}

}  // namespace infini::cpu
