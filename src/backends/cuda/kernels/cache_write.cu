#include <cstdint>

#include "backends/cuda/kernels/bits.h"
#include "backends/cuda/registration.h"
#include "ops/args/reshape_and_cache.h"
#include "ops/args/reshape_and_cache_flash.h"
#include "ops/fp8.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

using ops::Fp8Format;

constexpr int kQuantizedPack = 8;

// Rounds to nearest even, and saturates.
GPU_INLINE std::uint8_t EncodeFp8(float value, const Fp8Format& format) {
  constexpr int kBias = 127;
  constexpr int kMantissaBits = 23;
  const std::uint32_t sign = (BitCast<std::uint32_t>(value) >> 24) & 0x80U;
  if (!(fabsf(value) <= kInfinity)) return sign | 0x7fU;
  const float size = fminf(fabsf(value), format.largest);
  // Subnormal codes are as far apart as those of the lowest exponent.
  const int lowest = kBias + 1 - format.exponent_bias;
  const int exponent = Max(BitCast<int>(size) >> kMantissaBits, lowest);
  // Floats near `anchor` are as far apart as this exponent's codes, so the sum does the rounding.
  const int anchor = (exponent + kMantissaBits - format.mantissa_bits) << kMantissaBits;
  const int steps = BitCast<int>(size + BitCast<float>(anchor)) - anchor;
  return sign | (((exponent - lowest) << format.mantissa_bits) + steps);
}

// The keys or the values: `[T, Hk, Dh]` into a cache seen as `[NB, BS, Hk, Dh/x, x]`.
struct Side {
  const char* source;
  Index source_strides[3];
  char* cache;
  Index cache_strides[5];
  const float* scales;
  Index scale_stride;
  // The elements that one thread takes.
  int run;
  Divisor runs_per_head;
  Divisor x;
  Index threads;
};

struct CacheWrite {
  Side sides[2];
  View slots;
  Index slot_count;
  Divisor block_size;
  Divisor heads;
  DataType dtype;
  int size;
  Fp8Format format;
};

template <int kCount>
GPU_INLINE void Quantize(const char* from, float scale, const CacheWrite& write, char* to) {
  float values[kCount];
  LoadFloats(from, write.dtype, 0, values);
  Pack<std::uint8_t, kCount> codes;
#pragma unroll
  for (int i = 0; i < kCount; ++i) codes[i] = EncodeFp8(values[i] / scale, write.format);
  StorePack(reinterpret_cast<std::uint8_t*>(to), codes);
}

template <bool kQuantizes>
__global__ void __launch_bounds__(kThreads) WriteCaches(const CacheWrite write) {
  const Side& side = write.sides[blockIdx.y];
  for (Index item = ThreadIndex(); item < side.threads; item += ThreadCount()) {
    Index token = item;
    Index column = side.runs_per_head.Split(token) * side.run;
    const Index head = write.heads.Split(token);
    const Index* strides = side.source_strides;
    const char* from =
        side.source + (token * strides[0] + head * strides[1] + column * strides[2]) * write.size;
    // Read before the slot is known, so that the two loads overlap.
    Unit unit{};
    if constexpr (!kQuantizes) unit = LoadUnit(from, side.run * write.size);

    Index block = write.slots.Integer(token);
    if (block < 0 || block >= write.slot_count) continue;
    const Index place = write.block_size.Split(block);
    const Index within = side.x.Split(column);
    strides = side.cache_strides;
    const Index offset = block * strides[0] + place * strides[1] + head * strides[2] +
                         column * strides[3] + within * strides[4];
    if constexpr (!kQuantizes) {
      StoreUnit(side.cache + offset * write.size, side.run * write.size, unit);
    } else if (const float scale = side.scales[head * side.scale_stride]; side.run == 1) {
      Quantize<1>(from, scale, write, side.cache + offset);
    } else {
      Quantize<kQuantizedPack>(from, scale, write, side.cache + offset);
    }
  }
}

Side SideOf(const Tensor& source, const Tensor& scales, const Tensor& cache, Index tokens,
            int pack_size) {
  Side side{};
  side.source = static_cast<const char*>(source.data());
  for (int axis = 0; axis < 3; ++axis) side.source_strides[axis] = source.stride(axis);
  side.cache = static_cast<char*>(cache.data());
  for (int axis = 0; axis < 5; ++axis) side.cache_strides[axis] = cache.stride(axis);
  side.scales = static_cast<const float*>(scales.data());
  side.scale_stride = scales.numel() > 1 ? scales.stride(0) : 0;
  side.run = HasRunsOf(pack_size, source) && HasRunsOf(pack_size, cache) ? pack_size : 1;
  side.runs_per_head = Divisor(Extent(source, 2) / side.run);
  side.x = Divisor(Extent(cache, 4));
  side.threads = tokens * Extent(source, 1) * Extent(source, 2) / side.run;
  return side;
}

// The caches are `[NB, BS, Hk, Dh/x, x]`.
template <typename Args>
void Write(const Args& args, const Tensor& key_cache, const Tensor& value_cache,
           rt::Launch& launch) {
  const bool quantizes = args.kv_cache_dtype != "auto";
  const int pack_size = quantizes ? kQuantizedPack : kPackBytes / SizeOf(args.key);
  const Index tokens = Count(args.slot_mapping);
  const CacheWrite write{{SideOf(args.key, args.k_scale, key_cache, tokens, pack_size),
                          SideOf(args.value, args.v_scale, value_cache, tokens, pack_size)},
                         ViewOf(args.slot_mapping, launch),
                         Extent(key_cache, 0) * Extent(key_cache, 1),
                         Divisor(Extent(key_cache, 1)),
                         Divisor(Extent(args.key, 1)),
                         args.key.dtype(),
                         SizeOf(args.key),
                         ops::Fp8FormatNamed(args.kv_cache_dtype)};
  const dim3 blocks(BlocksFor(Max(write.sides[0].threads, write.sides[1].threads)), 2);
  LaunchKernel(quantizes ? WriteCaches<true> : WriteCaches<false>, blocks, launch, write);
}

void ReshapeAndCacheFlash(const ops::ReshapeAndCacheFlashArgs& args, rt::Launch& launch) {
  Write(args, rt::Unsqueeze(args.key_cache, 3), rt::Unsqueeze(args.value_cache, 3), launch);
}

// With the axis of a block's tokens moved from fourth to second.
Tensor TokensFirst(const Tensor& cache) { return rt::Transpose(rt::Transpose(cache, 1, 3), 2, 3); }

void ReshapeAndCache(const ops::ReshapeAndCacheArgs& args, rt::Launch& launch) {
  Write(args, TokensFirst(args.key_cache), rt::Unsqueeze(TokensFirst(args.value_cache), 3), launch);
}

void AddCacheKernels(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<ReshapeAndCacheFlash>());
  backend.kernels.push_back(ops::MakeKernel<ReshapeAndCache>());
}

const Registration kRegistration(AddCacheKernels);

}  // namespace
}  // namespace infini::gpu
