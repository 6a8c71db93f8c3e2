// Shuffles and votes.
#include "block.h"

namespace standin::gpu {
namespace {

struct Exchange {
  std::uint64_t value;
  int source;
  std::uint64_t result;
};

Exchange& ExchangeOf(void* operand) { return *static_cast<Exchange*>(operand); }

LaneSet LanesOf(std::uint64_t mask, int mask_bits) {
  if (mask_bits == 32) mask |= mask << 32;
  return LaneSet{mask} << 64 | mask;
}

// A lane that takes no part gives an undefined value: here NaN, or -1.
void DeliverShuffle(void* const* operands, LaneSet lanes) {
  ForEachLane(lanes, [&](int lane) {
    Exchange& own = ExchangeOf(operands[lane]);
    own.result = (lanes >> own.source & 1) != 0 ? ExchangeOf(operands[own.source]).value : ~0ULL;
  });
}

void DeliverBallot(void* const* operands, LaneSet lanes) {
  LaneSet votes = 0;
  ForEachLane(lanes, [&](int lane) { votes |= LaneSet{ExchangeOf(operands[lane]).value} << lane; });
  ForEachLane(lanes, [&](int lane) {
    Exchange& own = ExchangeOf(operands[lane]);
    own.result = static_cast<std::uint64_t>(votes >> own.source);
  });
}

int SourceLane(Shuffle kind, int lane, int operand, int width) {
  const int first = lane & -width;
  switch (kind) {
    case Shuffle::kIndex:
      return first + (operand & (width - 1));
    case Shuffle::kUp:
      return lane - operand < first ? lane : lane - operand;
    case Shuffle::kDown:
      return lane + operand >= first + width ? lane : lane + operand;
    case Shuffle::kXor:
      return (lane ^ operand) >= first + width ? lane : lane ^ operand;
  }
  return lane;
}

}  // namespace

std::uint64_t ShuffleBits(Shuffle kind, std::uint64_t mask, int mask_bits, std::uint64_t value,
                          int operand, int width) {
  if (width < 1 || width > block.warp_size || width > mask_bits || (width & (width - 1)) != 0) {
    Fail("a shuffle cannot be %d lanes wide", width);
  }
  if (kind != Shuffle::kIndex && operand < 0) Fail("a shuffle by %d lanes", operand);
  Exchange exchange = {value, SourceLane(kind, Lane(), operand, width), 0};
  MeetInWarp(LanesOf(mask, mask_bits), DeliverShuffle, &exchange);
  return exchange.result;
}

std::uint64_t Ballot(std::uint64_t mask, int mask_bits, bool vote) {
  Exchange exchange = {vote ? 1U : 0U, Lane() & -mask_bits, 0};
  MeetInWarp(LanesOf(mask, mask_bits), DeliverBallot, &exchange);
  return exchange.result & mask;
}

}  // namespace standin::gpu
