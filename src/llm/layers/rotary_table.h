#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "llm/device/growing_rows.h"
#include "llm/layers/specs.h"

namespace infini::llm {

// A layer's use of a table. Without one, it does nothing.
class Rotation {
 public:
  Rotation(const Queue& queue, const Tensor* table, bool interleaved)
      : queue_(queue), table_(table), interleaved_(interleaved) {}

  bool exists() const { return table_ != nullptr; }

  // In place. Both are `[tokens, heads, head size]`.
  void Run(const Tensor& positions, const Tensor& queries,
           const std::optional<Tensor>& keys = std::nullopt) const {
    if (!exists()) return;
    queue_.Run<ops::RotaryEmbedding>(positions, queries, keys, *table_,
                                     static_cast<std::int64_t>(queries.size(2)), !interleaved_);
  }

  // The same, with a table, and then writes the keys and the values to their slots of the caches.
  void RunAndCache(const Tensor& positions, const Tensor& queries, const Tensor& keys,
                   const Tensor& values, const Tensor& slots, const Tensor& key_cache,
                   const Tensor& value_cache) const {
    queue_.Run<ops::RotateAndCache>(positions, queries, keys, values, *table_, !interleaved_, slots,
                                    key_cache, value_cache);
  }

 private:
  const Queue& queue_;
  const Tensor* table_;
  bool interleaved_;
};

// The f32 cosines and sines of each rotation that a rank's layers have. With long frequencies, the
// rows of a long text follow those of the original context.
class RotaryTables {
 public:
  explicit RotaryTables(const Queue& queue) : queue_(queue) {}

  // The result follows the table as it grows.
  Rotation For(const SharedRotary& spec);

  void Open(std::size_t most_positions);
  void Grow(std::size_t positions);

 private:
  const Queue& queue_;
  std::map<SharedRotary, GrowingRows> tables_;
  std::size_t positions_ = 0;
};

}  // namespace infini::llm
