#include "llm/runner/cache_memory.h"

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "llm/device/memory.h"
#include "llm/device/views.h"

namespace infini::llm {
namespace {

struct RankNeeds {
  std::size_t block_bytes = 0;
  std::size_t side_bytes = 0;
  std::size_t free_bytes = 0;
};

double Ratio(std::size_t a, std::size_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

// Stages differ in their layers, so the device with the fewest blocks need not have the fewest
// pieces.
CacheRoom RoomOnDevices(std::span<const RankNeeds> needs) {
  std::size_t blocks = SIZE_MAX;
  for (const RankNeeds& each : needs) blocks = std::min(blocks, each.free_bytes / each.block_bytes);
  double side_cost = 0;
  for (const RankNeeds& each : needs) {
    const double tightness = Ratio(blocks + 1, each.free_bytes / each.block_bytes + 1);
    side_cost = std::max(side_cost, tightness * Ratio(each.side_bytes, each.block_bytes));
  }
  return {blocks, blocks, false, side_cost};
}

}  // namespace

CacheRoom CacheMemory::Measure() {
  // A block has an entry in the prefix index even if no layer stores anything in it.
  constexpr std::size_t kLeastBlockBytes = 512;
  std::mutex mutex;
  std::vector<RankNeeds> needs;
  main_ = side_ = {};
  ranks_.RunTogether([&](Rank& rank, bool /*leads*/) {
    const RankNeeds own = {std::max(rank.state(CachePart::kMain).BlockBytes(), kLeastBlockBytes),
                           rank.state(CachePart::kSide).BlockBytes(),
                           ranks_.OnHost() ? 0 : FreeOnCurrentDevice()};
    const Communicator* job = ranks_.job();
    const auto known = job != nullptr ? job->Collect(own, rank.queue().stream()) : std::vector{own};
    const std::scoped_lock lock(mutex);
    main_.block_bytes += own.block_bytes;
    side_.block_bytes += own.side_bytes;
    needs.insert(needs.end(), known.begin(), known.end());
  });
  if (!ranks_.OnHost()) return RoomOnDevices(needs);
  const HostRoom room = MeasureHostRoom(main_.block_bytes, ranks_.job());
  spare_blocks_ = room.free / 8;
  RankNeeds all;
  for (const RankNeeds& each : needs) {
    all.block_bytes += each.block_bytes;
    all.side_bytes += each.side_bytes;
  }
  side_cost_ = Ratio(all.side_bytes, all.block_bytes);
  return {room.free, room.total, true, side_cost_};
}

void CacheMemory::Open(const CacheBudget& budget) {
  main_.most_blocks = budget.main.blocks;
  side_.most_blocks = budget.side.blocks;
  ranks_.RunApart([&](Rank& rank, bool /*leads*/) {
    rank.state(CachePart::kMain).Open(main_.most_blocks);
    rank.state(CachePart::kSide).Open(side_.most_blocks);
  });
}

// Little, so that memory is checked shortly before it is touched. But a pipeline stands still while
// its cache grows, so it goes up to half of what stays spare.
std::size_t CacheMemory::Ahead(CachePart part) const {
  const bool holds_states = part == CachePart::kSide && model_.side.is_recurrent;
  const std::size_t least = holds_states ? 0 : CeilDivide(256, model_.block_size);
  if (model_.stages == 1 || !ranks_.OnHost()) return least;
  const double cost = part == CachePart::kSide ? side_cost_ : 1;
  const auto affordable = static_cast<std::size_t>(static_cast<double>(spare_blocks_) / 2 / cost);
  return std::max(least, std::min(affordable, holds_states ? 16 : 64 * least));
}

std::size_t CacheMemory::Grow(CachePart part, std::size_t blocks, Need need) {
  if (need == Need::kVital) {
    TryToGrow(part, blocks, 0);
  } else {
    TryToGrow(part, std::min(blocks + Ahead(part), ExtentOf(part).most_blocks),
              spare_blocks_ * main_.block_bytes);
  }
  return ExtentOf(part).blocks;
}

void CacheMemory::TryToGrow(CachePart part, std::size_t blocks, std::size_t spare_bytes) {
  Extent& extent = ExtentOf(part);
  const auto succeeds = [&](const auto& work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      // A lost process is no shortage: the job cannot go on.
      if (ranks_.SpansProcesses() && error.kind() != Error::Kind::kOutOfMemory) throw;
      shortage_ = error;
      return false;
    }
  };
  const bool fits = succeeds([&] {
    if (!ranks_.OnHost()) return;
    ranks_.RequireOwnThreads();
    RequireHostMemory(kForCache, (blocks - extent.blocks) * extent.block_bytes + spare_bytes,
                      ranks_.job());
  });
  if (!fits) return;
  bool grew = succeeds(
      [&] { ranks_.RunApart([&](Rank& rank, bool /*leads*/) { rank.state(part).Grow(blocks); }); });
  if (ranks_.OnHost() && ranks_.SpansProcesses()) {
    grew = succeeds([&] {
      if (ranks_.job()->All(grew, nullptr)) return;
      throw Error(Error::Kind::kOutOfMemory, "a process of the job cannot grow its KV cache");
    });
  }
  if (grew) extent.blocks = blocks;
}

}  // namespace infini::llm
