#include "backends/cpu/collectives/collective_task.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/collectives/copies.h"
#include "backends/cpu/collectives/reducer.h"
#include "ccl/pieces.h"

namespace infini::cpu {
namespace {

using ccl::Collective;

constexpr std::size_t kPieceBytes = std::size_t{128} << 10;
// From this size, each of many ranks reduces a slice rather than all of it.
constexpr std::size_t kLeastSliced = 16384;

// Whether using peers' own buffers repays one more round. Between processes that takes a system
// call, which beats two overlapping copies only where each rank has a block of its own to copy.
bool PrefersDirect(const Member& member, const ccl::CollectiveTraits& traits, std::size_t size) {
  if (member.shares_addresses()) return size >= 8192;
  if (!member.reads_peers() || size < 2 * kPieceBytes || traits.reduces || traits.to_root)
    return false;
  return traits.scatters || (traits.gathers && size < (std::size_t{8} << 20));
}

}  // namespace

CollectiveTask::CollectiveTask(Member& member, const ccl::Call& call)
    : Task(member, call),
      traits_(signature().traits()),
      rank_(member.rank()),
      ranks_(member.ranks()),
      block_(signature().block_bytes()) {}

[[gnu::flatten]] void CollectiveTask::RunAlone(Member& member, const ccl::Call& call) {
  CollectiveTask task(member, call);
  DriveAlone(task);
}

int CollectiveTask::Awaited() {
  if (round_ == Round::kNone) return -1;
  for (; heard_ < ranks_; ++heard_) {
    if (heard_ != rank_ && PostOf(heard_).number.load() != member().posts) return heard_;
  }
  return -1;
}

std::vector<int> CollectiveTask::Absent() {
  std::vector<int> absent;
  for (int rank = heard_; round_ != Round::kNone && rank < ranks_; ++rank) {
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
    member().WithPeerBuffers([&] { traits_.reduces ? ReduceDirectly() : PullBlocks(); });
    return Publish(Round::kFinished);
  }
  if (member().tuning().reclaims_lines) ReclaimNextPlace();
  round_ == Round::kPiece ? TakePiece() : TakeSlices();
  offset_ += length_;
  if (offset_ == block_) return Finish();
  round_ == Round::kPiece ? PostPiece() : PostSlices();
}

// The choice rests on the signature alone, and any first round shows that to the others.
void CollectiveTask::Start() {
  if (PrefersDirect(member(), traits_, block_)) {
    member().seat().posts[(member().posts + 1) % 2].buffers = {send(), recv()};
    return Publish(Round::kAddresses);
  }
  const bool sliced =
      signature().collective == Collective::kAllReduce && ranks_ > 2 && block_ >= kLeastSliced;
  sliced ? PostSlices() : PostPiece();
}

void CollectiveTask::CheckAgreement() const {
  const auto call_of = [&](int rank) -> const ccl::Signature& {
    return rank == rank_ ? signature() : PostOf(rank).signature;
  };
  for (int rank = 1; rank < ranks_; ++rank) {
    if (call_of(rank) != call_of(0)) FailToAgree(0, call_of(0), rank, call_of(rank));
  }
}

void CollectiveTask::Publish(Round round) {
  round_ = round;
  heard_ = 0;
  ++member().posts;
  Post& post = PostOf(rank_);
  post.signature = signature();
  member().Publish(post, member().posts);
}

// Peers have finished with the other place, but still hold its cache lines. The next piece is
// likely to be as long as this one.
void CollectiveTask::ReclaimNextPlace() const {
  const std::uint64_t post = member().posts + 1;
  Reclaim(&member().seat().posts[post % 2], kLine);
  if (Stages() && length_ > sizeof(Post::data)) {
    Reclaim(member().segment().stage(rank_, post), length_);
  }
}

// Short enough that the ranks' copies in and out overlap, and stay in cache.
std::size_t CollectiveTask::piece_bytes() const {
  const std::size_t room = Segment::kStageBytes / (traits_.scatters ? ranks_ : 1);
  return std::min(kPieceBytes, room / kLine * kLine);
}

// Whether another rank takes a piece from this one.
bool CollectiveTask::Stages() const {
  return length_ > 0 && signature().Gives(rank_) && !(traits_.to_root && signature().peer == rank_);
}

// Where `from` puts the piece that is meant for `to`. The shortest travel in the post itself.
std::byte* CollectiveTask::Staged(int from, int to, std::uint64_t post) const {
  const Segment& segment = member().segment();
  const bool scatters = traits_.scatters;
  const std::size_t place = scatters ? to - (to > from ? 1 : 0) : 0;
  if (length_ * (scatters ? ranks_ - 1 : 1) <= sizeof(Post::data)) {
    return segment.seat(from).posts[post % 2].data.data() + place * length_;
  }
  return segment.stage(from, post) + place * ((length_ + kLine - 1) / kLine * kLine);
}

// A piece is posted before the same piece of `recv` is written, so any call may be in place.
void CollectiveTask::PostPiece() {
  length_ = block_ <= kLine ? block_ : std::min(piece_bytes(), block_ - offset_);
  if (Stages()) {
    for (int to = 0; to < (traits_.scatters ? ranks_ : 1); ++to) {
      if (traits_.scatters && to == rank_) continue;
      member().Put(Staged(rank_, to, member().posts + 1), send() + to * block_ + offset_, length_);
    }
  }
  Publish(Round::kPiece);
}

void CollectiveTask::TakePiece() const {
  if (!signature().Takes(rank_) || length_ == 0) return;
  const auto piece_of = [&](int from) -> const std::byte* {
    if (from != rank_) return Staged(from, rank_, member().posts);
    return send() + (traits_.scatters ? rank_ * block_ : 0) + offset_;
  };
  const int first_peer = traits_.from_root ? signature().peer : (rank_ == 0 ? ranks_ - 1 : 0);
  if (first_peer != rank_) FetchAhead(piece_of(first_peer), length_);
  if (traits_.reduces) {
    for (int from = 0; from < ranks_; ++from) member().inputs[from] = piece_of(from);
    void* output = recv() + offset_;
    return Reduce({signature().dtype, signature().reduction, member().inputs, {&output, 1}},
                  length_);
  }
  const auto take = [&](std::byte* to, int from) {
    from == rank_ ? CopyBytes(to, piece_of(from), length_)
                  : member().Get(to, piece_of(from), length_);
  };
  if (traits_.from_root) return take(recv() + offset_, signature().peer);
  // The rank's own piece goes first, before another can overwrite it.
  for (int turn = 0, from = rank_; turn < ranks_; ++turn, ++from) {
    if (from == ranks_) from = 0;
    take(recv() + from * block_ + offset_, from);
  }
}

void CollectiveTask::PostSlices() {
  length_ = std::min(Segment::kStageBytes, block_ - offset_);
  std::byte* stage = member().segment().stage(rank_, member().posts + 1);
  const ccl::Slice own = ccl::SliceOf(length_, rank_, ranks_);
  const std::size_t after = own.offset + own.size;
  member().Put(stage, send() + offset_, own.offset);
  member().Put(stage + after, send() + offset_ + after, length_ - after);
  Publish(Round::kSlices);
}

void CollectiveTask::ReduceSlice() {
  const Segment& segment = member().segment();
  const ccl::Slice own = ccl::SliceOf(length_, rank_, ranks_);
  for (int from = 0; from < ranks_; ++from) {
    member().inputs[from] =
        (from == rank_ ? send() + offset_ : segment.stage(from, member().posts)) + own.offset;
  }
  const std::array<void*, 2> outputs = {recv() + offset_ + own.offset,
                                        segment.stage(rank_, member().posts + 1)};
  Reduce({signature().dtype, signature().reduction, member().inputs, outputs}, own.size);
  Publish(Round::kReducedSlice);
}

void CollectiveTask::TakeSlices() const {
  for (int from = 0; from < ranks_; ++from) {
    if (from == rank_) continue;
    const ccl::Slice slice = ccl::SliceOf(length_, from, ranks_);
    member().Get(recv() + offset_ + slice.offset, member().segment().stage(from, member().posts),
                 slice.size);
  }
}

// Whether no rank will overwrite what another has yet to read.
bool CollectiveTask::IsSafeInPlace() const {
  if (!traits_.scatters && !traits_.gathers) return true;
  for (int rank = 0; rank < ranks_; ++rank) {
    const Post::Buffers& buffers = PostOf(rank).buffers;
    const bool has_both = signature().Gives(rank) && signature().Takes(rank);
    // For rank 0, the start of a buffer is its own block.
    if (has_both && buffers.send == buffers.recv &&
        (rank > 0 || traits_.scatters == traits_.gathers)) {
      return false;
    }
  }
  return true;
}

void CollectiveTask::PullBlocks() const {
  if (!signature().Takes(rank_)) return;
  // Its own block goes first, while that is in cache. The ranks then each read from another.
  for (int turn = 0; turn < ranks_; ++turn) {
    const int from = (rank_ + turn) % ranks_;
    if (!signature().Gives(from)) continue;
    member().Pull(from, recv() + (traits_.gathers ? from * block_ : 0),
                  PostOf(from).buffers.send + (traits_.scatters ? rank_ * block_ : 0), block_);
  }
}

// One rank alone reads and writes each element, so all get the same bits, in place too.
void CollectiveTask::ReduceDirectly() const {
  const bool scatters = traits_.scatters;
  const ccl::Slice own =
      scatters ? ccl::Slice{rank_ * block_, block_} : ccl::SliceOf(block_, rank_, ranks_);
  std::size_t takers = 0;
  for (int peer = 0; peer < ranks_; ++peer) {
    const Post::Buffers& buffers = PostOf(peer).buffers;
    member().inputs[peer] = buffers.send + own.offset;
    if (scatters ? peer == rank_ : signature().Takes(peer)) {
      member().outputs[takers++] = buffers.recv + (scatters ? 0 : own.offset);
    }
  }
  ReduceInParallel({signature().dtype, signature().reduction, member().inputs,
                    std::span(member().outputs).first(takers)},
                   own.size);
}

}  // namespace infini::cpu
