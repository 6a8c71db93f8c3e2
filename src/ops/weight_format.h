// How a matrix of weights is held, whatever its layout in a file or in memory. A weight is
//
//   (code - zero_point) * scale * outer_scale + offset * outer_offset
//
// less the terms that a format lacks. Each weight has its own code, and runs of a row share the
// rest. It is C++17, since device code reads it too.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace infini::ops::detail {

// How some bits are read.
struct Number {
  enum class Kind : std::uint8_t {
    kAbsent,
    // Unsigned, less `zero`.
    kInteger,
    // The same, negated.
    kNegated,
    // In two's complement.
    kSigned,
    // With a sign and `exponent_bits`. FP8 is E4M3, which has NaN but no infinity.
    kFloat,
    // `2^(byte - 128)`.
    kExponent,
    // An entry of `kNonLinearLevels`.
    kNonLinear,
    // An entry of `kDoubledFp4Levels`.
    kDoubledFp4,
    // An entry of `kBellLevels`.
    kBell,
  };

  static constexpr Number Integer(int bits, int zero = 0) { return {Kind::kInteger, bits, zero}; }
  static constexpr Number Centred(int bits) { return Integer(bits, 1 << (bits - 1)); }
  static constexpr Number Float(int bits, int exponent_bits) {
    return {Kind::kFloat, bits, 0, exponent_bits};
  }

  constexpr bool IsTable() const { return kind >= Kind::kNonLinear; }

  constexpr bool operator==(const Number& other) const {
    return kind == other.kind && bits == other.bits && zero == other.zero &&
           exponent_bits == other.exponent_bits;
  }

  Kind kind = Kind::kAbsent;
  int bits = 0;
  int zero = 0;
  int exponent_bits = 0;
};

using Levels = std::array<std::int8_t, 16>;

inline constexpr Levels kNonLinearLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr Levels kDoubledFp4Levels = {0, 1,  2,  3,  4,  6,  8,  12,
                                             0, -1, -2, -3, -4, -6, -8, -12};

// Closer where a bell curve has more weights, and small enough for AVX2 to add some in 16 bits.
inline constexpr Levels kBellLevels = {-32, -26, -21, -16, -12, -9, -6, -3,
                                       0,   3,   6,   9,   13,  17, 22, 28};

constexpr const Levels& LevelsOf(Number table) {
  if (table.kind == Number::Kind::kBell) return kBellLevels;
  return table.kind == Number::Kind::kNonLinear ? kNonLinearLevels : kDoubledFp4Levels;
}

inline constexpr Number kFloat32Number = Number::Float(32, 8);
inline constexpr Number kFloat16Number = Number::Float(16, 5);
inline constexpr Number kBFloat16Number = Number::Float(16, 8);

// One number for each run of that many columns. A row's last run may be short.
struct Shared {
  constexpr bool Exists() const { return number.bits > 0; }
  constexpr std::size_t Count(std::size_t row_columns) const {
    return Exists() ? (row_columns + columns - 1) / columns : 0;
  }

  Number number = {};
  std::size_t columns = 1;
};

enum Term : std::uint8_t { kOuterScale, kOuterOffset, kScale, kOffset, kZeroPoint, kTermCount };

struct WeightFormat {
  constexpr bool IsQuantized() const { return terms[kScale].Exists(); }
  constexpr bool HasIntegerCodes() const { return code.kind != Number::Kind::kFloat; }

  // After that many columns, every term starts anew.
  constexpr std::size_t BlockColumns() const {
    return terms[terms[kOuterScale].Exists() ? kOuterScale : kScale].columns;
  }

  Number code = {};
  // Widest first.
  std::array<Shared, kTermCount> terms = {};
};

// What `pack_weight` makes a format from.
enum class Source : std::uint8_t { kFloats, kGgufBlocks, kCodes };

struct NamedFormat {
  std::string_view name;
  Source source;
  WeightFormat format;
};

constexpr WeightFormat Scaled(Number code, Shared scale, Shared offset = {}) {
  return {code, {Shared(), Shared(), scale, offset}};
}

constexpr WeightFormat WithZeroPoints(int bits, Number scale, std::size_t columns) {
  return {Number::Integer(bits),
          {Shared(), Shared(), {scale, columns}, Shared(), {Number::Integer(8), columns}}};
}

// GGUF's formats with blocks of 256.
constexpr WeightFormat Nested(Number code, Shared scale, bool has_offsets = false) {
  constexpr Shared kOuter = {kFloat16Number, 256};
  const Shared offset = {{Number::Kind::kNegated, scale.number.bits}, scale.columns};
  return {code, {kOuter, has_offsets ? kOuter : Shared(), scale, has_offsets ? offset : Shared()}};
}

inline constexpr Shared kFloat16Per32 = {kFloat16Number, 32};
inline constexpr Shared kBFloat16Per32 = {kBFloat16Number, 32};
inline constexpr Number kNonLinearNumber = {Number::Kind::kNonLinear, 4};

// docs/packed-weights.md describes these.
inline constexpr std::array<NamedFormat, 30> kWeightFormats = {{
    {"float32", Source::kFloats, {kFloat32Number}},
    {"float16", Source::kFloats, {kFloat16Number}},
    {"bfloat16", Source::kFloats, {kBFloat16Number}},
    {"int8", Source::kFloats, Scaled(Number::Centred(8), kBFloat16Per32)},
    {"int6", Source::kFloats, Scaled(Number::Centred(6), kBFloat16Per32)},
    {"int5", Source::kFloats, Scaled(Number::Centred(5), kBFloat16Per32)},
    {"int4", Source::kFloats, Scaled(Number::Centred(4), kBFloat16Per32)},
    {"bell4", Source::kFloats, Scaled({Number::Kind::kBell, 4}, kBFloat16Per32)},
    {"q4_0", Source::kGgufBlocks, Scaled(Number::Centred(4), kFloat16Per32)},
    {"q4_1", Source::kGgufBlocks, Scaled(Number::Integer(4), kFloat16Per32, kFloat16Per32)},
    {"q5_0", Source::kGgufBlocks, Scaled(Number::Centred(5), kFloat16Per32)},
    {"q5_1", Source::kGgufBlocks, Scaled(Number::Integer(5), kFloat16Per32, kFloat16Per32)},
    {"q8_0", Source::kGgufBlocks, Scaled(Number::Centred(8), kFloat16Per32)},
    {"q2_k", Source::kGgufBlocks, Nested(Number::Integer(2), {Number::Integer(4), 16}, true)},
    {"q3_k", Source::kGgufBlocks, Nested(Number::Centred(3), {Number::Centred(6), 16})},
    {"q4_k", Source::kGgufBlocks, Nested(Number::Integer(4), {Number::Integer(6), 32}, true)},
    {"q5_k", Source::kGgufBlocks, Nested(Number::Integer(5), {Number::Integer(6), 32}, true)},
    {"q6_k", Source::kGgufBlocks, Nested(Number::Centred(6), {{Number::Kind::kSigned, 8}, 16})},
    {"iq4_nl", Source::kGgufBlocks, Scaled(kNonLinearNumber, kFloat16Per32)},
    {"iq4_xs", Source::kGgufBlocks, Nested(kNonLinearNumber, {Number::Centred(6), 32})},
    {"mxfp4", Source::kGgufBlocks,
     Scaled({Number::Kind::kDoubledFp4, 4}, {{Number::Kind::kExponent, 8}, 32})},
    {"uint4_g32_f16", Source::kCodes, WithZeroPoints(4, kFloat16Number, 32)},
    {"uint4_g32_bf16", Source::kCodes, WithZeroPoints(4, kBFloat16Number, 32)},
    {"uint4_g32", Source::kCodes, WithZeroPoints(4, kFloat32Number, 32)},
    {"uint4_g64", Source::kCodes, WithZeroPoints(4, kFloat32Number, 64)},
    {"uint4_g128", Source::kCodes, WithZeroPoints(4, kFloat32Number, 128)},
    {"uint8_g32", Source::kCodes, WithZeroPoints(8, kFloat32Number, 32)},
    {"uint8_g64", Source::kCodes, WithZeroPoints(8, kFloat32Number, 64)},
    {"uint8_g128", Source::kCodes, WithZeroPoints(8, kFloat32Number, 128)},
    {"fp8_g128", Source::kCodes, Scaled(Number::Float(8, 4), {kFloat32Number, 128})},
}};

}  // namespace infini::ops::detail
