// What the host and the kernels agree on. Both compilers read this file.
#pragma once

#include <cstdint>

namespace infini::ascend {

constexpr int32_t kElementFloat32 = 0;
constexpr int32_t kElementFloat16 = 1;
constexpr int32_t kElementBFloat16 = 2;

// The limit of aclnn's grouped product.
constexpr int32_t kMostGroupedExperts = 1024;

}  // namespace infini::ascend
