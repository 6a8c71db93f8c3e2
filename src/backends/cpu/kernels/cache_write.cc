#include <algorithm>
#include <string_view>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/rotary.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/reshape_and_cache.h"
#include "ops/args/reshape_and_cache_flash.h"
#include "ops/args/rotate_and_cache.h"
#include "ops/fp8.h"

namespace infini::cpu {
namespace {

using ops::Fp8Format;

// Rounds to nearest even and saturates; the result is in each lane's low byte.
INFINI_INLINE BitVec EncodeFp8(Vec value, Fp8Format format) {
  const int dropped = 23 - format.mantissa_bits;
  const auto power_of_two = [](int exponent) {
    return static_cast<std::uint32_t>(exponent + 127) << 23;
  };
  const Vec size = Min(Abs(value), Splat(format.largest));
  const auto bits = std::bit_cast<BitVec>(size);
  const BitVec normal = (bits - power_of_two(-format.exponent_bias) + ((1U << (dropped - 1)) - 1) +
                         ((bits >> dropped) & 1U)) >>
                        dropped;
  // Floats near `anchor` are as far apart as the subnormal codes, so this sum does the rounding.
  const std::uint32_t anchor = power_of_two(1 - format.exponent_bias + dropped);
  const BitVec subnormal = std::bit_cast<BitVec>(size + std::bit_cast<float>(anchor)) - anchor;
  const BitVec code = bits < power_of_two(1 - format.exponent_bias) ? subnormal : normal;
  const BitVec sign = (std::bit_cast<BitVec>(value) >> 24) & 0x80U;
  return (Abs(value) <= kInfinity ? code : BitVec{} + 0x7fU) | sign;
}

void Quantize(const float* values, Index count, float scale, Fp8Format format, std::uint8_t* to) {
  using Bytes = std::uint8_t __attribute__((vector_size(kLanes)));
  for (Index i = 0; i < count; i += kLanes) {
    StoreAs(to + i, __builtin_convertvector(EncodeFp8(Load(values + i) / scale, format), Bytes));
  }
}

// `source` is `[T, Hk, Dh]`, and `cache` is `[NB, BS, Hk, Dh/x, x]`.
void WriteCache(const Tensor& source, const Tensor& slots, const Tensor& scales,
                std::string_view format, const Tensor& cache) {
  const Index tokens = Count(slots);
  const Index heads = Extent(source, 1);
  const Index head_size = Extent(source, 2);
  const Index block_size = Extent(cache, 1);
  const Index piece = Extent(cache, 4);
  const bool quantized = format != "auto";
  // Each slot belongs to one thread, so the last token to name it wins, whole.
  const Index owners = std::clamp<Index>(tokens * heads * head_size / 32768, 1, ThreadCount());
  ParallelChunks(owners, [&](Index owner) {
    LocalMemory memory;
    const Index padded = quantized ? RoundUp(head_size, kLanes) : 0;
    auto* values = memory.Take<float>(padded);
    auto* codes = memory.Take<std::uint8_t>(padded);
    std::fill_n(values, padded, 0.0F);
    for (Index token = 0; token < tokens; ++token) {
      const Index slot = IndexAt(slots, token);
      if (slot < 0 || slot / block_size % owners != owner) continue;
      const Index place = slot / block_size * cache.stride(0) + slot % block_size * cache.stride(1);
      for (Index head = 0; head < heads; ++head) {
        const char* from = Address(source, token * source.stride(0) + head * source.stride(1));
        Index stride = source.stride(2);
        if (quantized) {
          const Index scale = scales.numel() == 1 ? 0 : head * scales.stride(0);
          Widen(from, source.dtype(), stride, head_size, values);
          Quantize(values, head_size, static_cast<const float*>(scales.data())[scale],
                   ops::Fp8FormatNamed(format), codes);
          from = reinterpret_cast<const char*>(codes);
          stride = 1;
        }
        const auto size = static_cast<Index>(cache.element_size());
        for (Index i = 0; i < Extent(cache, 3); ++i) {
          CopyElements(from + i * piece * stride * size, stride,
                       Address(cache, place + head * cache.stride(2) + i * cache.stride(3)),
                       cache.stride(4), piece, size);
        }
      }
    }
  });
}

void ReshapeAndCacheFlash(const ops::ReshapeAndCacheFlashArgs& args, rt::Launch& /*launch*/) {
  WriteCache(args.key, args.slot_mapping, args.k_scale, args.kv_cache_dtype,
             rt::Unsqueeze(args.key_cache, 3));
  WriteCache(args.value, args.slot_mapping, args.v_scale, args.kv_cache_dtype,
             rt::Unsqueeze(args.value_cache, 3));
}

void RotateAndCache(const ops::RotateAndCacheArgs& args, rt::Launch& /*launch*/) {
  const Index half = Extent(args.cos_sin_cache, 1) / 2;
  const Rotation rotation{rt::Narrow(args.cos_sin_cache, 1, 0, half),
                          rt::Narrow(args.cos_sin_cache, 1, half, half), !args.is_neox};
  Rotate(rotation, args.positions, args.query);
  Rotate(rotation, args.positions, args.key);
  WriteCache(args.key, args.slot_mapping, {}, "auto", rt::Unsqueeze(args.key_cache, 3));
  WriteCache(args.value, args.slot_mapping, {}, "auto", rt::Unsqueeze(args.value_cache, 3));
}

void ReshapeAndCache(const ops::ReshapeAndCacheArgs& args, rt::Launch& /*launch*/) {
  const auto token_major = [](const Tensor& cache) {
    return rt::Transpose(rt::Transpose(cache, 2, 3), 1, 2);
  };
  WriteCache(args.key, args.slot_mapping, args.k_scale, args.kv_cache_dtype,
             token_major(args.key_cache));
  WriteCache(args.value, args.slot_mapping, args.v_scale, args.kv_cache_dtype,
             rt::Unsqueeze(token_major(args.value_cache), 3));
}

const Registration<ReshapeAndCacheFlash> kReshapeAndCacheFlash;
const Registration<RotateAndCache> kRotateAndCache;
const Registration<ReshapeAndCache> kReshapeAndCache;

}  // namespace
}  // namespace infini::cpu
