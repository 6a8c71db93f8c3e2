// The routes that `moe_wna16_gemm` is to compute.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ops/args/moe_wna16_gemm.h"
#include "runtime/views.h"

namespace infini::ops {

struct ExpertRoutes {
  std::int64_t expert;
  std::vector<std::int64_t> routes;
};

// From host copies of the three routing tensors. Whatever is out of range is left out.
inline std::vector<ExpertRoutes> RoutesByExpert(const MoeWna16GemmArgs& args, const Tensor& sorted,
                                                const Tensor& experts, const Tensor& length) {
  std::vector<ExpertRoutes> runs;
  const std::int64_t end = std::min(rt::IndexAt(length, 0), rt::Count(sorted));
  for (std::int64_t i = 0; i < end && i / args.block_size_m < rt::Count(experts); ++i) {
    const std::int64_t expert = rt::IndexAt(experts, i / args.block_size_m);
    const std::int64_t route = rt::IndexAt(sorted, i);
    if (expert < 0 || expert >= rt::Extent(args.b_qweight, 0)) continue;
    if (route < 0 || route >= rt::Extent(args.input, 0) * args.top_k) continue;
    if (runs.empty() || runs.back().expert != expert) runs.push_back({expert, {}});
    runs.back().routes.push_back(route);
  }
  return runs;
}

}  // namespace infini::ops
