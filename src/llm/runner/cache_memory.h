// The memory behind the cache's blocks, on all ranks.
#pragma once

#include <cstddef>

#include "llm/runner/rank_group.h"
#include "llm/runner/runner.h"

namespace infini::llm {

// Its calls are those of `Runner`.
class CacheMemory {
 public:
  CacheMemory(RankGroup& ranks, const ModelTraits& model) : ranks_(ranks), model_(model) {}

  CacheRoom Measure();
  void Open(const CacheBudget& budget);
  std::size_t Grow(CachePart part, std::size_t blocks, Need need);
  const Error& shortage() const { return shortage_; }

 private:
  struct Extent {
    // Of this process's ranks.
    std::size_t block_bytes = 0;
    std::size_t most_blocks = 0;
    std::size_t blocks = 0;
  };

  Extent& ExtentOf(CachePart part) { return part == CachePart::kMain ? main_ : side_; }
  // How far to grow beyond the need.
  std::size_t Ahead(CachePart part) const;
  // `spare_bytes` more must fit in the host's memory too.
  void TryToGrow(CachePart part, std::size_t blocks, std::size_t spare_bytes);

  RankGroup& ranks_;
  const ModelTraits& model_;
  Extent main_;
  Extent side_;
  // Both are for the host, and the same in all processes.
  std::size_t spare_blocks_ = 0;
  double side_cost_ = 0;
  Error shortage_{Error::Kind::kOutOfMemory, ""};
};

}  // namespace infini::llm
