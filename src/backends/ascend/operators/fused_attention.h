// The vendor's fused attention, and its limits.
#pragma once

#include <optional>

#include "backends/ascend/operators/steps.h"

namespace infini::ascend {

inline constexpr const char* kBadLengths = "takes only lengths that fit the tensors";

struct Attention {
  // `[tokens, heads, size]` for sequences packed end to end, else with an axis of sequences too.
  Tensor q;
  // Laid out as `q`, or paged.
  Tensor k;
  Tensor v;
  std::optional<Tensor> block_table;
  Tensor out;
  std::optional<double> scale;
  bool causal = true;
  // The keys that a causal query sees before its own; -1 for all.
  Index behind = -1;
  std::optional<Tensor> sinks = {};
  // Latent attention's further 64 elements of each query and key, dense.
  std::optional<Tensor> q_rope = {};
  std::optional<Tensor> k_rope = {};
  // Of each sequence.
  Integers queries = {};
  Integers keys = {};
  // While one of our graphs is captured: where each launch of it finds `keys`.
  std::optional<Tensor> pinned_keys = {};
};

// Why the kernel cannot take it, or null. This reads no lengths and no data.
const char* Obstacle(const Attention& attention);

// Throws `rt::Declined` if the lengths do not suit the kernel, or if CANN refuses.
void Attend(Steps& steps, const Attention& attention);

// From prefix sums.
Integers LengthsOf(const Integers& sums, Index longest);

}  // namespace infini::ascend
