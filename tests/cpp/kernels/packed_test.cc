#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "array.h"

namespace infini::test {
namespace {

using Format = const char*;

constexpr Format kInt4 = "int4";
constexpr Format kInt8 = "int8";
constexpr Format kBFloat16 = "bfloat16";
constexpr Format kIntegers[] = {kInt4, "int5", "int6", kInt8};
constexpr Format kFormats[] = {kInt4, "int6", kInt8, kBFloat16, "float16", "float32"};
constexpr Index kGroup = 32;
constexpr DataType kF32 = DataType::kFloat32;

int CodeBits(Format integer) { return integer[3] - '0'; }

Array PackedFor(Index rows, Index columns, Format format) {
  const auto shape = ops::PackedShape(rows, columns, format, {});
  return {Shape(shape.begin(), shape.end()), DataType::kUInt8, Layout::kDense};
}

Array Pack(const Tensor& weight, Format format) {
  Array packed = PackedFor(weight.size(0), weight.size(1), format);
  ops::PackWeight::Call(weight, format, packed);
  return packed;
}

Values Unpack(const Variant& make, const Array& packed, Index rows, Index columns, Format format) {
  const Array out = make.Empty({rows, columns}, kF32);
  ops::PackedEmbedding::Call(make.Indices(Tabulate(rows, [](Index i) { return i; })), packed,
                             format, out);
  return out.Read();
}

// The value of the largest magnitude in the group of each element.
Values Extremes(const Values& values, Index columns) {
  return Tabulate(values.size(), [&](Index i) {
    const Index column = i % columns / kGroup * kGroup;
    const double* first = &values[i - i % columns + column];
    return *std::max_element(first, first + std::min(kGroup, columns - column),
                             [](double a, double b) { return std::abs(a) < std::abs(b); });
  });
}

// Rows that int8 holds exactly, with a different scale in neighbouring groups.
Values ExactInputs(Index rows, Index columns) {
  return Tabulate(rows, columns, [](Index row, Index k) {
    const Index level = k % kGroup == 0 ? 127 - row % 2 * 254 : (row * 31 + k * 57) % 255 - 127;
    return std::ldexp(level, -7 - (row + k / kGroup) % 3);
  });
}

TEST(Quantized, TakesHalfABitMoreThanItsCodes) {
  for (const Format format : kIntegers) {
    const auto shape = ops::PackedShape(48, 96, format, {});
    EXPECT_EQ(shape[0] * shape[1] * 8, 48 * 96 * (CodeBits(format) + 0.5));
  }
}

TEST(Quantized, RoundsBetterThanScalingByTheExtreme) {
  constexpr Index kRows = 19;
  constexpr Index kColumns = 301;
  ForEachVariant([&](Variant& make) {
    const Array weight = make.Random({kRows, kColumns});
    const Values exact = weight.Read();
    const Values extremes = Extremes(exact, kColumns);
    for (const Format format : kIntegers) {
      const Values rounded = Unpack(make, Pack(weight, format), kRows, kColumns, format);
      const double half = 1 << (CodeBits(format) - 1);
      double error = 0;
      double plain_error = 0;
      for (std::size_t i = 0; i < exact.size(); ++i) {
        const double step = -extremes[i] / half;
        const double plain = step * std::min(std::round(exact[i] / step), half - 1);
        error += std::pow(rounded[i] - exact[i], 2);
        plain_error += std::pow(plain - exact[i], 2);
        ASSERT_LE(std::abs(rounded[i] - exact[i]), 2 * std::abs(step)) << format << " at " << i;
      }
      EXPECT_LT(error, 0.95 * plain_error) << format;
    }
  });
}

TEST(Packed, PacksBlocksIndependently) {
  Variant make(kF32, Layout::kDense);
  const Array weight = make.Random({37, 40});
  const Values values = weight.Read();
  for (const Format format : kFormats) {
    Values pieces = Pack(make.Of({32, 40}, Slice(values, 0, 1280)), format).Read();
    Append(pieces, Pack(make.Of({5, 40}, Slice(values, 1280, 200)), format).Read());
    EXPECT_EQ(Pack(weight, format).Read(), pieces);
  }
}

TEST(Packed, Linear) {
  // Each count of rows that has a kernel, with tails; more groups than lanes; empty sizes.
  constexpr Index kSizes[][3] = {{1, 1, 1},     {1, 150, 70}, {2, 37, 32}, {3, 5, 545},
                                 {4, 33, 64},   {7, 20, 33},  {8, 16, 96}, {21, 50, 40},
                                 {0, 5, 7},     {3, 0, 7},    {3, 5, 0},   {9, 5, 0},
                                 {16, 130, 65}, {17, 33, 64}, {33, 70, 40}};
  ForEachVariant([&](Variant& make) {
    for (const auto& size : kSizes) {
      const Index m = size[0];
      const Index n = size[1];
      const Index k = size[2];
      const Values xs = ExactInputs(m, k);
      const Array x = make.Of({m, k}, xs);
      const Array weight = make.Random({n, k});
      const Array bias = make.Random({n});
      const Values biases = bias.Read();
      for (const Format format : kFormats) {
        const Array packed = Pack(weight, format);
        const Values ws = Unpack(make, packed, n, k, format);
        const Array out = make.Empty({m, n});
        ops::PackedLinear::Call(x, packed, format, bias, false, out);
        const Values expected = Tabulate(m, n, [&](Index i, Index j) {
          return Dot(xs.data() + i * k, ws.data() + j * k, k) + biases[j];
        });
        EXPECT_TRUE(out.Holds(expected, 0x1p-22 * (k + 4))) << format << ", K = " << k;
      }
    }
  });
}

TEST(Packed, ExpertsGiveTheBitsOfLinear) {
  constexpr Index kWidth = 75;
  constexpr Index kDepth = 70;
  // The rows of each expert: one count for each kind of tile. Four entries have no expert.
  constexpr Index kRows[] = {1, 0, 3, 7, 13, 68};
  constexpr Index kExperts = std::ssize(kRows);
  constexpr Index kTokens = 48;
  Values experts(4, -1);
  for (Index e = 0; e < kExperts; ++e) experts.insert(experts.end(), kRows[e], e);
  const Values ids =
      Tabulate(2 * kTokens, [&](Index i) { return experts[i * 37 % (2 * kTokens)]; });
  ForEachVariant([&](Variant& make) {
    const Array x = make.Random({kTokens, kDepth});
    const Array shares = make.Random({kTokens, 2}, 1, kF32);
    const Array expert_ids = make.Of({kTokens, 2}, ids, DataType::kInt32);
    const Array bias = make.Random({kExperts, kWidth});
    for (const Format format : {kInt4, kInt8, kBFloat16, "float32"}) {
      const auto shape = ops::PackedShape(kWidth, kDepth, format, {});
      const Array packed({kExperts, static_cast<Index>(shape[0]), static_cast<Index>(shape[1])},
                         DataType::kUInt8, Layout::kDense);
      const Array all = make.Empty({kExperts, kTokens, kWidth}, kF32);
      for (Index e = 0; e < kExperts; ++e) {
        ops::PackWeight::Call(make.Random({kWidth, kDepth}), format, packed.view()[e]);
        ops::PackedLinear::Call(x, packed.view()[e], format, bias.view()[e], true, all.view()[e]);
      }
      const Values products = all.Read();
      const Values expected = Tabulate(2 * kTokens, kWidth, [&](Index entry, Index n) {
        const auto expert = static_cast<Index>(ids[entry]);
        return expert < 0 ? 0 : products[(expert * kTokens + entry / 2) * kWidth + n];
      });
      const Array each = make.Empty({kTokens, 2, kWidth}, kF32);
      ops::ExpertLinear::Call(x, packed, format, expert_ids, bias.view(), kNone, true, each);
      EXPECT_TRUE(each.Holds(expected)) << format;

      const Values weights = shares.Read();
      const Array total = make.Empty({kTokens, kWidth});
      ops::ExpertLinear::Call(x, packed, format, expert_ids, bias.view(), shares.view(), true,
                              total);
      const Values sums = Tabulate(kTokens, kWidth, [&](Index t, Index n) {
        return weights[2 * t] * expected[2 * t * kWidth + n] +
               weights[2 * t + 1] * expected[(2 * t + 1) * kWidth + n];
      });
      EXPECT_TRUE(total.Holds(sums, 4e-6)) << format;
    }
  });
}

// Of every kind of code and of term, for the instruction sets that only these tests reach.
TEST(Packed, ImportedFormats) {
  constexpr Index kWidth = 35;
  constexpr Index kDepth = 512;
  constexpr Index kRows = 19;
  const std::pair<Format, Index> row_bytes[] = {
      {"q4_1", 320}, {"q5_0", 352},   {"q2_k", 168},  {"q3_k", 220},       {"q5_k", 352},
      {"q6_k", 420}, {"iq4_xs", 272}, {"mxfp4", 272}, {"uint8_g128", 512}, {"fp8_g128", 512}};
  const Variant make(kF32, Layout::kDense);
  const Values xs = Tabulate(kRows, kDepth, [](Index row, Index k) {
    return std::ldexp(k % 16 == 0 ? 127 : (row * 31 + k * 57) % 255 - 127, -7 - (row + k / 32) % 3);
  });
  for (const auto& [format, bytes] : row_bytes) {
    SCOPED_TRACE(format);
    // Without bit 6, no byte makes a scale large, or a code NaN.
    const Values source = Tabulate(kWidth * bytes, [&, is_mxfp4 = format[0] == 'm'](Index i) {
      return is_mxfp4 && i % 17 == 0 ? 120 + i % 7 : (i * i / 7 + i * 91) % 256 & 0xbf;
    });
    const Array weight = make.Of({kWidth, bytes}, source, DataType::kUInt8);
    const Array packed = PackedFor(kWidth, kDepth, format);
    if (bytes == kDepth) {
      const Values scales = Tabulate(kWidth * 4, [](Index i) { return (i % 5 + 1) / 64.0; });
      ops::PackWeight::Call(weight, make.Of({kWidth, 4}, scales), kNone, format, packed);
    } else {
      ops::PackWeight::Call(weight, format, packed);
    }
    const Values weights = Unpack(make, packed, kWidth, kDepth, format);
    Values all;
    for (const Index rows : {kRows, Index{1}, Index{2}, Index{5}}) {
      const Array out = make.Empty({rows, kWidth});
      ops::PackedLinear::Call(make.Of({rows, kDepth}, Slice(xs, 0, rows * kDepth)), packed, format,
                              kNone, true, out);
      const Values expected = Tabulate(rows, kWidth, [&](Index i, Index j) {
        return Dot(&xs[i * kDepth], &weights[j * kDepth], kDepth);
      });
      EXPECT_TRUE(out.Holds(expected, 1e-4 * std::ranges::max(weights))) << rows << " rows";
      if (all.empty()) all = out.Read();
      EXPECT_EQ(out.Read(), Slice(all, 0, rows * kWidth)) << rows << " rows";
    }
  }
}

TEST(Packed, FloatsAreKeptExactly) {
  const std::pair<Format, DataType> formats[] = {
      {"float32", kF32}, {"float16", DataType::kFloat16}, {kBFloat16, DataType::kBFloat16}};
  for (const auto& [format, dtype] : formats) {
    Variant make(dtype, Layout::kDense);
    const Array weight = make.Random({45, 301});
    EXPECT_EQ(Unpack(make, Pack(weight, format), 45, 301, format), weight.Read());
  }
}

TEST(Packed, InputsAreRoundedOnlyIfAllowedAndNeverOverflow) {
  Variant make(kF32, Layout::kDense);
  const Values xs = {1 + 0x1p-20, std::numeric_limits<float>::max()};
  const Array x = make.Of({2, 1}, xs);
  const Array one = Pack(make.Of({1, 1}, {1}), kBFloat16);
  const Array out = make.Empty({2, 1});
  ops::PackedLinear::Call(x, one, kBFloat16, kNone, /*may_round=*/false, out);
  EXPECT_EQ(out.Read(), xs);
  ops::PackedLinear::Call(x, one, kBFloat16, kNone, /*may_round=*/true, out);
  for (int i = 0; i < 2; ++i) EXPECT_NEAR(out.Read()[i] / xs[i], 1, 0x1p-8);
  // This shows that the emulated kernels are the ones that run.
  if (IsEmulated()) {
    EXPECT_EQ(out.Read()[0], 1);
  }
}

TEST(Quantized, RoundsInputsToTheNearestStep) {
  Variant make(kF32, Layout::kDense);
  const Array x = make.Random({3, 70});
  const Values xs = x.Read();
  const Values extremes = Extremes(xs, 70);
  const Array identity =
      make.Of({70, 70}, Tabulate(70, 70, [](Index i, Index j) { return i == j; }));
  const Array out = make.Empty({3, 70});
  ops::PackedLinear::Call(x, Pack(identity, kInt8), kInt8, kNone, false, out);
  const Values expected = Tabulate(xs.size(), [&](Index i) {
    const double step = extremes[i] / 127;
    return step * std::round(xs[i] / step);
  });
  EXPECT_TRUE(out.Holds(expected, 1e-6));
}

TEST(Quantized, LargestProductsDoNotSaturate) {
  Variant make(kF32, Layout::kDense);
  // The lowest code throughout, and the highest after one of the lowest.
  const Values weights = Tabulate(2, kGroup, [](Index i, Index k) { return i * k > 0 ? 1 : -1; });
  const Values xs = Tabulate(2, kGroup, [](Index i, Index) { return i == 0 ? 1 : -1; });
  for (const Format format : kIntegers) {
    const Array packed = Pack(make.Of({2, kGroup}, weights), format);
    const Values ws = Unpack(make, packed, 2, kGroup, format);
    const Array out = make.Empty({2, 2});
    ops::PackedLinear::Call(make.Of({2, kGroup}, xs), packed, format, kNone, false, out);
    const Values expected = Tabulate(
        2, 2, [&](Index i, Index j) { return Dot(&xs[i * kGroup], &ws[j * kGroup], kGroup); });
    EXPECT_TRUE(out.Holds(expected, 1e-5)) << format;
  }
}

TEST(Packed, ARowHasTheSameResultInAnyBatch) {
  // Enough for several threads, and for several bands of the input with integers or AMX.
  constexpr Index kRows = 130;
  constexpr Index kWidth = 70;
  constexpr Index kDepth = 4096;
  Variant make(kF32, Layout::kDense);
  const Array x = make.Random({kRows, kDepth});
  const Array weight = make.Random({kWidth, kDepth});
  for (const Format format : kFormats) {
    const Array packed = Pack(weight, format);
    const auto multiply = [&](Index first, Index rows) {
      const Array out = make.Empty({rows, kWidth});
      const Tensor some(static_cast<float*>(x.view().data()) + first * kDepth,
                        Tensor::Shape(Shape{rows, kDepth}), kF32, x.view().device());
      ops::PackedLinear::Call(some, packed, format, kNone, /*may_round=*/true, out);
      return out.Read();
    };
    const Values all = multiply(0, kRows);
    for (const Index rows : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 16, 17, 25}) {
      const Index first = kRows - 4 * rows;
      EXPECT_EQ(multiply(first, rows), Slice(all, first * kWidth, rows * kWidth)) << rows;
    }
  }
}

TEST(Quantized, NanAndInfinitySpoilOnlyTheirRows) {
  Variant make(kF32, Layout::kDense);
  const double odd[] = {NAN, INFINITY, -INFINITY, 0, 1e-40, 1e15};
  const Array matrix =
      make.Of({6, 40}, Tabulate(6, 40, [&](Index i, Index k) { return k == 5 ? odd[i] : 0; }));
  for (const Format format : kIntegers) {
    const Array out = make.Empty({6, 6});
    ops::PackedLinear::Call(matrix, Pack(matrix, format), format, kNone, false, out);
    const Values results = out.Read();
    for (Index i = 0; i < 35; ++i) {
      EXPECT_TRUE(i / 6 < 3 || i % 6 < 3 ? std::isnan(results[i]) : std::abs(results[i]) < 1e-20)
          << format << " at " << i;
    }
    EXPECT_NEAR(results[35], 1e30, 1e28);
  }
}

TEST(Packed, RefusesBadArguments) {
  Variant make(kF32, Layout::kDense);
  const Array x = make.Random({2, 64});
  const Array packed = Pack(make.Random({16, 64}), kInt4);
  const Array out = make.Empty({2, 16});
  const auto refuses = [](const char* words, const auto& call) {
    try {
      call();
      ADD_FAILURE() << "no error with: " << words;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  };
  refuses("format must be 'float32' or",
          [&] { ops::PackedLinear::Call(x, packed, "int7", kNone, false, out); });
  refuses("packed must", [&] { ops::PackedLinear::Call(x, packed, kInt8, kNone, false, out); });
  refuses("packed must",
          [&] { ops::PackedLinear::Call(x, packed, kInt4, kNone, false, make.Empty({2, 17})); });
  refuses("out must",
          [&] { ops::PackedLinear::Call(x, packed, kInt4, kNone, false, make.Empty({3, 16})); });
  refuses("bias must",
          [&] { ops::PackedLinear::Call(x, packed, kInt4, make.Empty({15}), false, out); });
  refuses("packed must", [&] { ops::PackWeight::Call(make.Empty({16, 65}), kInt4, packed); });
  refuses("input", [&] { ops::PackedEmbedding::Call(make.Indices({0, 16}), packed, kInt4, x); });
}

}  // namespace
}  // namespace infini::test
