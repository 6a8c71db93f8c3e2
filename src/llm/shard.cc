#include "llm/shard.h"

#include <algorithm>
#include <string>

#include "llm/views.h"

namespace infini::llm {
namespace {

Range Clip(Range range, std::size_t limit) {
  const std::size_t first = std::min(range.first, limit);
  return {first, std::min(range.count, limit - first)};
}

// Whole KV heads while there are enough. Otherwise several ranks hold a copy of the same one, and
// share out its query heads.
void ShareHeads(const Architecture& model, std::size_t ranks, std::size_t rank, Shard& shard) {
  const std::size_t group = model.heads / model.kv_heads;
  if (ranks <= model.kv_heads) {
    shard.kv_heads = Split(model.kv_heads, ranks, rank);
    shard.heads = shard.kv_heads * group;
    return;
  }
  std::size_t kv_head = 0;
  while (!Split(ranks, model.kv_heads, kv_head).Contains(rank)) ++kv_head;
  const Range holders = Split(ranks, model.kv_heads, kv_head);
  shard.kv_heads = {kv_head, 1};
  shard.heads = Split(group, holders.count, rank - holders.first);
  shard.heads.first += kv_head * group;
}

}  // namespace

Range Split(std::size_t count, std::size_t parts, std::size_t part) {
  const std::size_t extra = count % parts;
  return {part * (count / parts) + std::min(part, extra), count / parts + (part < extra ? 1 : 0)};
}

void CheckRankCount(const Architecture& architecture, std::size_t ranks) {
  const std::size_t limit = std::min(architecture.heads, architecture.mlp_width);
  if (ranks >= 1 && ranks <= limit) return;
  throw Error(Error::Kind::kInvalidValue,
              "tp must be from 1 to " + std::to_string(limit) + ", the model's count of " +
                  (limit == architecture.heads ? "query heads" : "MLP channels") + ", but is " +
                  std::to_string(ranks));
}

Shard ShardOf(const Architecture& architecture, std::size_t ranks, std::size_t rank) {
  Shard shard;
  ShareHeads(architecture, ranks, rank, shard);

  // Rows of the down projection then start on cache lines.
  constexpr std::size_t kChannelsPerLine = 32;
  const std::size_t channels = architecture.mlp_width;
  const std::size_t unit = channels >= kChannelsPerLine * ranks ? kChannelsPerLine : 1;
  shard.mlp = Clip(Split(CeilDivide(channels, unit), ranks, rank) * unit, channels);

  shard.padded_vocabulary = CeilDivide(architecture.vocabulary, ranks);
  shard.vocabulary = Clip(Range{rank, 1} * shard.padded_vocabulary, architecture.vocabulary);
  return shard;
}

}  // namespace infini::llm
