// A packed weight in the plain layout, in any format. The format is a kernel's parameter and not a
// template's, so one kernel serves them all; every branch on it goes the same way in all threads.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "backends/cuda/kernels/fp8.h"
#include "backends/cuda/kernels/view.h"
#include "ops/plain_row.h"

namespace infini::gpu {

namespace formats = ops::detail;

// The columns that are unpacked together, and those that are used together.
inline constexpr int kGroupColumns = formats::kPackedGroupSize;
inline constexpr int kRunColumns = 8;
inline constexpr int kGroupRuns = kGroupColumns / kRunColumns;

// The numbers of one term in a row.
struct TermArray {
  // The number's bits, lowest, under those of its neighbours. No branch comes before the load.
  GPU_INLINE std::uint32_t Load(const std::uint32_t* row, Index column) const {
    const Index bit = first_bit + (column >> column_shift) * stored_bits;
    return stored_bits > 0 ? row[bit / 32] >> (bit % 32) : 0;
  }

  GPU_INLINE float Decode(std::uint32_t bits, float absent) const {
    using Kind = formats::Number::Kind;
    if (stored_bits == 0) return absent;
    if (stored_bits == 32) return BitCast<float>(bits);
    if (stored_bits == 16) {
      const auto low = static_cast<std::uint16_t>(bits);
      return number.exponent_bits == 8 ? ToFloat(BitCast<BFloat16>(low))
                                       : ToFloat(BitCast<Half>(low));
    }
    bits &= (1U << stored_bits) - 1;
    if (number.kind == Kind::kExponent) {
      return BitCast<float>(bits < 2 ? 0x200000U << bits : (bits - 1) << 23);
    }
    const int value = number.kind == Kind::kSigned ? static_cast<std::int8_t>(bits)
                                                   : static_cast<int>(bits) - number.zero;
    return static_cast<float>(number.kind == Kind::kNegated ? -value : value);
  }

  formats::Number number;
  int stored_bits;
  int column_shift;
  Index first_bit;
};

struct PackedWeights {
  GPU_INLINE const char* Row(Index row) const { return data + row * row_bytes; }
  GPU_HOST_INLINE bool IsQuantized() const { return terms[formats::kScale].stored_bits > 0; }

  const char* data;
  Index row_bytes;
  // Of each matrix, if there are several.
  Index rows;
  Index columns;
  // Whether rows start on 16-byte boundaries, and rows of floats are whole runs.
  bool is_aligned;
  // Of a format of floats.
  DataType dtype;
  formats::Number code;
  // A table's levels, as bytes less `code.zero`.
  std::uint64_t levels[2];
  TermArray terms[formats::kTermCount];
};

// 32 columns of a quantised row. `Load` only starts loads, so that those of several overlap.
class WeightGroup {
 public:
  GPU_INLINE void Load(const PackedWeights& w, const char* row, Index group) {
    const auto* words = reinterpret_cast<const std::uint32_t*>(row);
    const std::uint32_t* codes = words + group * w.code.bits;
    if (w.is_aligned && w.code.bits % 4 == 0) {
#pragma unroll
      for (int first = 0; first < kQuads; first += 4) {
        const auto pack = first < w.code.bits ? LoadPack(codes + first) : Pack<std::uint32_t>{};
#pragma unroll
        for (int i = 0; i < 4; ++i) quads_[first + i] = pack[i];
      }
    } else {
#pragma unroll
      for (int i = 0; i < kQuads; ++i) quads_[i] = i < w.code.bits ? codes[i] : 0;
    }
    const Index column = group * kGroupColumns;
#pragma unroll
    for (int term = 0; term < formats::kTermCount; ++term) {
      stored_[term] = w.terms[term].Load(words, column);
    }
    if (!HasHalves(w)) return;
    later_scale_ = w.terms[formats::kScale].Load(words, column + kGroupColumns / 2);
    later_offset_ = w.terms[formats::kOffset].Load(words, column + kGroupColumns / 2);
  }

  GPU_INLINE void Decode(const PackedWeights& w) {
    SpreadCodes(w.code.bits);
    if (w.code.IsTable()) LookUpLevels(w);
    const auto term = [&](formats::Term which, float absent) {
      return w.terms[which].Decode(stored_[which], absent);
    };
    const float outer_scale = term(formats::kOuterScale, 1);
    const float outer_offset = term(formats::kOuterOffset, 1);
    // -0 leaves every product as it is.
    scales_[0] = scales_[1] = term(formats::kScale, 1) * outer_scale;
    offsets_[0] = offsets_[1] = term(formats::kOffset, -0.0F) * outer_offset;
    zero_ = kByteBase + static_cast<float>(w.code.zero) + term(formats::kZeroPoint, 0);
    if (!HasHalves(w)) return;
    scales_[1] = w.terms[formats::kScale].Decode(later_scale_, 1) * outer_scale;
    offsets_[1] = w.terms[formats::kOffset].Decode(later_offset_, -0.0F) * outer_offset;
  }

  // `run` must be known when compiling.
  GPU_INLINE void GetRun(const PackedWeights& w, int run, float (&values)[kRunColumns]) const {
    const auto byte = [&](int i) { return quads_[2 * run + i / 4] >> (i % 4 * 8) & 0xffU; };
    if (w.code.kind == formats::Number::Kind::kFloat) {
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) {
        values[i] = ToFloat(E4M3{static_cast<std::uint8_t>(byte(i))});
      }
    } else {
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) {
        values[i] = BitCast<float>(kByteBaseBits | byte(i)) - zero_;
      }
    }
#pragma unroll
    for (float& value : values) value = value * scales_[run / 2] + offsets_[run / 2];
  }

 private:
  static constexpr int kQuads = kGroupColumns / 4;
  // A byte in the low bits of this float adds its value. Converting it takes several times as long.
  static constexpr float kByteBase = 0x1p23F;
  static constexpr std::uint32_t kByteBaseBits = 0x4b000000;

  static GPU_INLINE bool HasHalves(const PackedWeights& w) {
    return (1 << w.terms[formats::kScale].column_shift) < kGroupColumns;
  }

  template <int kBits>
  GPU_INLINE void SpreadCodes() {
    std::uint32_t spread[kQuads];
    const auto part = [&](formats::Plane plane, int quad) {
      const std::uint32_t mask = ((1U << plane.bits) - 1) * 0x01010101U;
      return (quads_[plane.WordOf(quad)] >> plane.ShiftOf(quad) & mask) << plane.first;
    };
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      spread[quad] =
          part(formats::Plane::Low(kBits), quad) | part(formats::Plane::High(kBits), quad);
    }
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) quads_[quad] = spread[quad];
  }

  // Gives each code a byte.
  GPU_INLINE void SpreadCodes(int bits) {
    if (bits == 4) return SpreadCodes<4>();
    if (bits == 6) return SpreadCodes<6>();
    if (bits == 5) return SpreadCodes<5>();
    if (bits == 3) return SpreadCodes<3>();
    if (bits == 2) return SpreadCodes<2>();
  }

  GPU_INLINE void LookUpLevels(const PackedWeights& w) {
#pragma unroll
    for (std::uint32_t& quad : quads_) {
      std::uint32_t levels = 0;
#pragma unroll
      for (int shift = 0; shift < 32; shift += 8) {
        const std::uint64_t eight = (quad >> shift & 8U) == 0 ? w.levels[0] : w.levels[1];
        levels |= (static_cast<std::uint32_t>(eight >> (quad >> shift & 7U) * 8) & 0xffU) << shift;
      }
      quad = levels;
    }
  }

  std::uint32_t quads_[kQuads] = {};
  std::uint32_t stored_[formats::kTermCount] = {};
  std::uint32_t later_scale_ = 0;
  std::uint32_t later_offset_ = 0;
  // Of each half.
  float scales_[2] = {};
  float offsets_[2] = {};
  float zero_ = 0;
};

// `packed` is `[rows, bytes]`, or `[matrices, rows, bytes]`.
PackedWeights PackedWeightsOf(const Tensor& packed, std::string_view format, Index columns);

// Which rows to unpack: `out.size(-2)` of them from `first_row`, of each matrix that `ids` names.
struct RowChoice {
  Index first_row = 0;
  // Matrix 0 if absent. One out of range is the nearest.
  std::optional<Tensor> ids = std::nullopt;
  Index matrices = 1;
  bool skips_negative_ids = false;
};

// `out` is `[rows, columns]` or `[ids, rows, columns]`, in any float dtype.
void Unpack(const PackedWeights& weights, const RowChoice& choice, const Tensor& out,
            rt::Launch& launch);

}  // namespace infini::gpu
