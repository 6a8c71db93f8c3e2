#include "llm/weights/piece.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

using Indices = std::vector<std::int32_t>;

ColumnMap Widened(Range columns, std::size_t first, std::size_t end) {
  ColumnMap map = {{{first, end - first}}};
  if (end - first == columns.count) return map;
  map.sources.resize(end - first, -1);
  const auto own = std::span(map.sources).subspan(columns.first - first, columns.count);
  std::iota(own.begin(), own.end(), 0);
  return map;
}

// Each of the piece's columns after its place among the blocks, in that order.
std::vector<std::pair<std::size_t, std::int32_t>> Placed(const WeightPiece& piece) {
  std::vector<std::pair<std::size_t, std::int32_t>> placed(piece.columns.count);
  const StoredAxis places = {.order = piece.stored->column_places};
  for (std::size_t i = 0; i < placed.size(); ++i) {
    placed[i] = {places.OffsetOf(piece.columns.first + i), static_cast<std::int32_t>(i)};
  }
  std::ranges::sort(placed);
  return placed;
}

}  // namespace

std::vector<WeightPiece> InShards(std::span<const WeightPiece> pieces) {
  std::vector<WeightPiece> parts;
  for (const WeightPiece& piece : pieces) {
    if (piece.stored->shards.empty()) parts.push_back(piece);
    Range left = piece.rows;
    for (const StoredTensor& shard : piece.stored->shards) {
      if (left.first >= shard.rows && &shard != &piece.stored->shards.back()) {
        left.first -= shard.rows;
        continue;
      }
      const Range rows = Clip(left, shard.rows);
      parts.push_back({&shard, piece.stored_columns, rows, piece.columns, piece.rounding});
      left = {0, left.count - rows.count};
      if (left.count == 0) break;
    }
  }
  return parts;
}

ColumnMap ColumnMap::OfFloats(const WeightPiece& piece, std::size_t unit) {
  const auto [first, count] = piece.columns;
  return Widened(piece.columns, first / unit * unit,
                 std::min(RoundUp(first + count, unit), piece.stored_columns));
}

ColumnMap ColumnMap::OfBlocks(const WeightPiece& piece, std::size_t unit) {
  const StoredTensor& stored = *piece.stored;
  const auto [first, count] = piece.columns;
  if (!stored.column_places) return Widened(piece.columns, first / unit * unit, first + count);
  ColumnMap map;
  Indices& picks = map.picks.listed;
  const auto add = [&](std::size_t place, std::int32_t source) {
    picks.push_back(static_cast<std::int32_t>(place));
    map.sources.push_back(source);
  };
  const std::size_t block = stored.block_columns;
  for (const auto& [place, source] : Placed(piece)) {
    if (!picks.empty() && static_cast<std::size_t>(picks.back()) / block != place / block) {
      while (picks.size() % unit != 0) add(picks.back(), -1);
    }
    // GGUF's blocks are taken as they are.
    while (stored.block_bytes > 0 && picks.size() % block != place % block) add(place, -1);
    add(place, source);
  }
  return map;
}

void ColumnMap::PadTo(std::size_t count) {
  if (sources.empty()) {
    sources.resize(picks.size());
    std::iota(sources.begin(), sources.end(), 0);
  }
  if (count == picks.size()) return;
  sources.resize(count, -1);
  Indices listed(count);
  for (std::size_t i = 0; i < count; ++i) {
    listed[i] = static_cast<std::int32_t>(picks[std::min(i, picks.size() - 1)]);
  }
  picks = {.listed = std::move(listed)};
}

}  // namespace infini::llm
