// What the check and the devices' forms of `select_key_groups` agree on.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/args/select_key_groups.h"
#include "runtime/views.h"

namespace infini::ops {

// Positions lie below this, so that `block_table` has a block for them and int32 can count them.
inline std::int64_t PositionLimit(const SelectKeyGroupsArgs& args) {
  constexpr std::int64_t kMost = std::int64_t{1} << 30;
  const std::int64_t blocks = std::min(rt::Extent(args.block_table, 1), kMost);
  return std::min(std::min(blocks * rt::Extent(args.k_cache, 1), kMost) * args.group_size, kMost);
}

}  // namespace infini::ops
