// The 8-bit float formats of KV caches. Device files include this too.
#pragma once

#include <string_view>

namespace infini::ops {

struct Fp8Format {
  int mantissa_bits;
  int exponent_bias;
  float largest;
};

// Of a `kv_cache_dtype` other than "auto".
constexpr Fp8Format Fp8FormatNamed(std::string_view name) {
  return name == "fp8_e5m2" ? Fp8Format{2, 15, 57344} : Fp8Format{3, 7, 448};
}

}  // namespace infini::ops
