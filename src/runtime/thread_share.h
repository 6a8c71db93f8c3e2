#pragma once

#include <algorithm>
#include <memory>

#include "infini/export.h"

namespace infini::rt {

// Some of the process's threads: of `total` equal parts, `count` from `first` on.
struct ThreadShare {
  // At least one.
  int Of(int threads) const {
    const auto before = [&](int part) { return (threads * part + total - 1) / total; };
    return std::max(1, before(first + count) - before(first));
  }

  int first = 0;
  int count = 1;
  int total = 1;
  // The CPU backend keeps the workers here. They get the affinity of the thread that first uses it.
  std::shared_ptr<void> workers = nullptr;
};

// What this thread's CPU operators use, in place of its rank's share; usually null.
INFINI_EXPORT ThreadShare*& CurrentThreadShare();

}  // namespace infini::rt
