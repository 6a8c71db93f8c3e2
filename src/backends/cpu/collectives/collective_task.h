#pragma once

#include "backends/cpu/collectives/task.h"

namespace infini::cpu {

// A collective, as rounds in which every rank posts and then reads the others' posts. A rank can
// reuse a post's place two rounds later, since everyone has by then posted the round between.
class CollectiveTask final : public Task {
 public:
  CollectiveTask(Member& member, const ccl::Call& call);

  static void RunAlone(Member& member, const ccl::Call& call);

  int Awaited() override;
  std::vector<int> Absent() override;
  void Advance() override;

 private:
  // What the rank last posted, and so what it does when all have.
  enum class Round : std::uint8_t {
    kNone,
    // A piece of its data, for whoever takes it.
    kPiece,
    // For an all-reduce among many: a piece for each rank to reduce, then its own reduced piece.
    kSlices,
    kReducedSlice,
    // Where its buffers are, then that it has finished with the others'.
    kAddresses,
    kFinished,
  };

  void Start();
  void CheckAgreement() const;
  Post& PostOf(int rank) const { return member().segment().seat(rank).posts[member().posts % 2]; }
  void Publish(Round round);
  void ReclaimNextPlace() const;

  std::size_t piece_bytes() const;
  bool Stages() const;
  std::byte* Staged(int from, int to, std::uint64_t post) const;
  void PostPiece();
  void TakePiece() const;

  void PostSlices();
  void ReduceSlice();
  void TakeSlices() const;

  bool IsSafeInPlace() const;
  void PullBlocks() const;
  void ReduceDirectly() const;

  const ccl::CollectiveTraits& traits_;
  int rank_;
  int ranks_;
  // The bytes in a block.
  std::size_t block_;
  Round round_ = Round::kNone;
  bool agreed_ = false;
  // Ranks below this have posted the round.
  int heard_ = 0;
  // The part of each block that this round moves.
  std::size_t offset_ = 0;
  std::size_t length_ = 0;
};

}  // namespace infini::cpu
