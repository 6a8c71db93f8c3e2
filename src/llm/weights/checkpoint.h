// Where a model's weights lie in its files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "infini/rt.h"

namespace infini::llm {

// Null where each index stands for itself.
using Order = std::shared_ptr<const std::vector<std::int32_t>>;

struct StoredAxis {
  bool IsEven() const { return !order && run == 1; }

  // In elements.
  std::size_t OffsetOf(std::size_t index) const {
    if (order) index = static_cast<std::size_t>(order->at(index));
    return index / run * stride + index % run * step;
  }

  std::size_t stride = 1;
  std::size_t run = 1;
  std::size_t step = 0;
  Order order = nullptr;
};

// An element for each weight of a matrix. Neighbours may share one.
struct StoredArray {
  // What is read as uint8, and what as f32, besides those themselves.
  enum class Coding : std::uint8_t { kPlain, kNibbles, kExponents };

  std::string path;
  std::size_t offset = 0;
  rt::DataType dtype = rt::DataType::kFloat32;
  StoredAxis rows = {};
  StoredAxis columns = {};
  Coding coding = Coding::kPlain;
  // Added to an integer, which wraps around.
  int bias = 0;
  // If there are any, they stand for the file's bytes.
  std::string data = {};
};

// Rows that are quantised to a format of their own, if any are.
struct Rounding {
  std::size_t first = 0;
  std::size_t rows = 0;
  std::string format;
};

struct LowRank;

struct StoredTensor {
  // A tied head may have nothing but a `low_rank`.
  bool HasValues() const { return values || !shards.empty(); }
  bool IsQuantized() const { return !format.empty(); }

  // Of the floats that it is read as.
  rt::DataType dtype() const {
    if (!shards.empty()) return shards.front().dtype();
    return values && !IsQuantized() ? values->dtype : rt::DataType::kFloat32;
  }

  std::size_t rows = 0;
  // Floats, codes, or the bytes of GGUF's blocks.
  std::optional<StoredArray> values = std::nullopt;
  // As `pack_weight` names it, unless they are floats.
  std::string format = {};
  // The same codes with a scale for each 32 columns, if there is such a format.
  std::string fine_format = {};
  std::size_t block_columns = 1;
  // Only GGUF's blocks have bytes, and only the other formats scales.
  std::size_t block_bytes = 0;
  std::optional<StoredArray> scales = std::nullopt;
  std::optional<StoredArray> zero_points = std::nullopt;
  // For each column, where it is among the blocks.
  Order column_places = nullptr;
  // The fields above, but for `rows`, describe its transpose.
  bool is_transposed = false;
  // If there are any, they hold its rows, one after the other.
  std::vector<StoredTensor> shards = {};
  std::shared_ptr<const LowRank> low_rank = nullptr;
  std::vector<Rounding> roundings = {};
};

// `scale * up @ down` is added to a matrix. The `down` of an embedding is transposed.
struct LowRank {
  StoredTensor down;
  StoredTensor up;
  std::size_t rank = 0;
  double scale = 1;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Some rows of the stored tensor of that name: all, unless it fuses several weights. A vector has
// one column.
struct WeightSpec {
  std::size_t size() const { return rows * columns; }

  std::string name;
  std::size_t rows = 0;
  std::size_t columns = 1;
  std::size_t first_row = 0;
};

}  // namespace infini::llm
