// What a rank holds of a stored matrix.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "llm/device/range.h"
#include "llm/weights/checkpoint.h"

namespace infini::llm {

// The columns that share a scale in our own formats, and in a tensor's fine one.
inline constexpr std::size_t kGroupSize = 32;

struct WeightPiece {
  const StoredTensor* stored;
  std::size_t stored_columns;
  Range rows;
  Range columns;
  // What its floats are quantised to, if anything.
  std::string_view rounding = {};
};

// The same rows, with none of the pieces in a tensor that has shards.
std::vector<WeightPiece> InShards(std::span<const WeightPiece> pieces);

// Some columns of a stored matrix.
struct Picks {
  std::size_t size() const { return listed.empty() ? run.count : listed.size(); }
  std::size_t operator[](std::size_t i) const {
    return listed.empty() ? run.first + i : static_cast<std::size_t>(listed[i]);
  }
  bool operator==(const Picks& other) const {
    return run.first == other.run.first && run.count == other.run.count && listed == other.listed;
  }

  // Unless they are listed.
  Range run = {};
  std::vector<std::int32_t> listed = {};
};

// The columns that are packed for a piece. Blocks of a quantised format keep their bounds, so these
// may be more than the piece has, and in another order.
struct ColumnMap {
  // For floats that are rounded in groups of `unit`.
  static ColumnMap OfFloats(const WeightPiece& piece, std::size_t unit);
  // For a tensor that is quantised already. Unless its blocks are GGUF's, they are cut into runs of
  // `unit` columns.
  static ColumnMap OfBlocks(const WeightPiece& piece, std::size_t unit);

  // Adds columns that meet zeros, and lists the sources.
  void PadTo(std::size_t count);

  bool operator==(const ColumnMap&) const = default;

  Picks picks;
  // For each, the input that it meets, or -1 for zero. Empty if they are the piece's own.
  std::vector<std::int32_t> sources = {};
};

}  // namespace infini::llm
