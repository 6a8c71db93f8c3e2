// The sequences of a recurrent operator and their slots of state. Whatever the device's arrays
// hold, the results are within range.
#pragma once

#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "runtime/registry.h"

namespace infini::gpu {

struct Sequences {
  GPU_INLINE Index Begin(Index sequence) const {
    return Clamp<Index>(bounds.At<int>(0, sequence), 0, tokens);
  }

  // The last that begins at or before the token.
  GPU_INLINE Index Of(Index token) const {
    Index sequence = 0;
    for (Index after = count; after - sequence > 1;) {
      const Index middle = (sequence + after) / 2;
      (Begin(middle) <= token ? sequence : after) = middle;
    }
    return sequence;
  }

  // Both are negative for none.
  GPU_INLINE Index ReadSlot(Index sequence) const {
    return Min<Index>(read_slots.At<int>(0, sequence), slots - 1);
  }
  GPU_INLINE Index WriteSlot(Index token) const {
    const Index slot = write_slots.At<int>(0, token);
    return slot < slots ? slot : -1;
  }

  Strided bounds;
  Strided read_slots;
  Strided write_slots;
  Index count;
  Index tokens;
  Index slots;
};

template <typename Args>
Sequences SequencesOf(const Args& args, rt::Launch& launch) {
  return {StridedOf(OnDevice(args.bounds, launch)),
          StridedOf(args.read_slots),
          StridedOf(args.write_slots),
          Count(args.read_slots),
          Count(args.write_slots),
          Extent(args.state, 0)};
}

// A graph would replay the bounds that the host held at its capture.
template <typename Args>
const char* DeclinesSequences(const Args& args, const rt::Launch& launch) {
  const bool reads_host = args.bounds.device().type() == rt::Device::Type::kCpu;
  return reads_host && rt::PlatformRuntime(kPlatform).IsCapturing(launch.stream())
             ? "needs its bounds on the device during graph capture"
             : nullptr;
}

}  // namespace infini::gpu
