// The block that is running, as the emulator's own files see it.
#pragma once

#include <array>
#include <cstdint>

#include "fiber.h"
#include "standin/emulator.h"

#pragma GCC visibility push(hidden)
namespace standin::gpu {

inline constexpr int kMostThreads = 1024;

using LaneSet = unsigned __int128;

// What the lanes of a warp do together. It runs once, when all have come; `operands` is by lane.
using WarpOperation = void (*)(void* const* operands, LaneSet lanes);

struct Thread {
  Context context;
  Index index;
  int rank;
  // Where it waits, if in its warp.
  WarpOperation operation;
  LaneSet partners;
};

struct Block {
  int warp_size;
  Thread* running;
  std::int64_t mma_instructions;
};
extern Block block;

inline int Lane() { return block.running->rank & (block.warp_size - 1); }

template <typename Visit>
void ForEachLane(LaneSet lanes, Visit visit) {
  for (int first = 0; lanes != 0; first += 64, lanes >>= 64) {
    for (auto bits = static_cast<std::uint64_t>(lanes); bits != 0; bits &= bits - 1) {
      visit(first + __builtin_ctzll(bits));
    }
  }
}

// Waits for `lanes` of this warp, but for those past the block's end.
void MeetInWarp(LaneSet lanes, WarpOperation operation, void* operand);

// Abandons the kernel.
[[noreturn, gnu::format(printf, 1, 2)]] void Fail(const char* format, ...);

Description Describe(const Invocation& invocation);
// Throws if the kernel breaks a rule. A block may have `shared_limit` bytes, static ones included.
void RunGrid(const Launch& launch, const Invocation& invocation, std::size_t shared_limit);

// Poisons the dynamic shared memory for a new block.
void ResetSharedMemory(std::size_t dynamic_bytes, std::size_t limit);
char* SharedPointer(std::uint32_t address);
// Of the running thread, which has ended.
void DropCopies();

}  // namespace standin::gpu
#pragma GCC visibility pop
