// How the host names a dtype to the kernels. Both compilers read this file.
#pragma once

#include <cstdint>

namespace infini::ascend {

constexpr int32_t kElementFloat32 = 0;
constexpr int32_t kElementFloat16 = 1;
constexpr int32_t kElementBFloat16 = 2;

}  // namespace infini::ascend
