#include "ops/quantized.h"

#include <algorithm>
#include <string>

#include "array.h"

namespace infini::test {
namespace {

using ops::detail::Quantize;
using ops::detail::QuantizedEmbedding;
using ops::detail::QuantizedLinear;
using ops::detail::QuantizedShape;

constexpr int kBits[] = {4, 6, 8};
constexpr Index kGroup = 32;
constexpr DataType kF32 = DataType::kFloat32;

Array PackedFor(Index rows, Index columns, int bits) {
  const Tensor::Shape shape = QuantizedShape(rows, columns, bits);
  return {Shape(shape.begin(), shape.end()), DataType::kUInt8, Layout::kDense};
}

Array Pack(const Tensor& weight, int bits) {
  Array packed = PackedFor(weight.size(0), weight.size(1), bits);
  Quantize({}, weight, bits, packed);
  return packed;
}

Values Unpack(const Variant& make, const Array& packed, Index rows, Index columns, int bits) {
  const Array out = make.Empty({rows, columns}, kF32);
  QuantizedEmbedding({}, make.Indices(Tabulate(rows, [](Index i) { return i; })), packed, bits,
                     out);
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
  for (const int bits : kBits) {
    const Tensor::Shape shape = QuantizedShape(48, 96, bits);
    EXPECT_EQ(shape[0] * shape[1] * 8, 48 * 96 * (bits + 0.5));
  }
}

TEST(Quantized, RoundsBetterThanScalingByTheExtreme) {
  constexpr Index kRows = 19;
  constexpr Index kColumns = 301;
  ForEachVariant([&](Variant& make) {
    const Array weight = make.Random({kRows, kColumns});
    const Values exact = weight.Read();
    const Values extremes = Extremes(exact, kColumns);
    for (const int bits : kBits) {
      const Values rounded = Unpack(make, Pack(weight, bits), kRows, kColumns, bits);
      const double half = 1 << (bits - 1);
      double error = 0;
      double plain_error = 0;
      for (std::size_t i = 0; i < exact.size(); ++i) {
        const double step = -extremes[i] / half;
        const double plain = step * std::min(std::round(exact[i] / step), half - 1);
        error += std::pow(rounded[i] - exact[i], 2);
        plain_error += std::pow(plain - exact[i], 2);
        ASSERT_LE(std::abs(rounded[i] - exact[i]), 2 * std::abs(step)) << bits << " bits at " << i;
      }
      EXPECT_LT(error, 0.95 * plain_error) << bits << " bits";
    }
  });
}

TEST(Quantized, PacksBlocksIndependently) {
  Variant make(kF32, Layout::kDense);
  const Array weight = make.Random({21, 40});
  const Values values = weight.Read();
  for (const int bits : kBits) {
    Values pieces = Pack(make.Of({16, 40}, Slice(values, 0, 640)), bits).Read();
    Append(pieces, Pack(make.Of({5, 40}, Slice(values, 640, 200)), bits).Read());
    EXPECT_EQ(Pack(weight, bits).Read(), pieces);
  }
}

TEST(Quantized, Linear) {
  // Each count of rows that has a kernel, with tails; more groups than lanes; empty sizes.
  constexpr Index kSizes[][3] = {{1, 1, 1},   {1, 150, 70}, {2, 37, 32}, {3, 5, 545},
                                 {4, 33, 64}, {7, 20, 33},  {8, 16, 96}, {21, 50, 40},
                                 {0, 5, 7},   {3, 0, 7},    {3, 5, 0},   {9, 5, 0}};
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
      for (const int bits : kBits) {
        const Array packed = Pack(weight, bits);
        const Values ws = Unpack(make, packed, n, k, bits);
        const Array out = make.Empty({m, n});
        QuantizedLinear({}, x, packed, bits, bias, out);
        const Values expected = Tabulate(m, n, [&](Index i, Index j) {
          return Dot(xs.data() + i * k, ws.data() + j * k, k) + biases[j];
        });
        EXPECT_TRUE(out.Holds(expected, 0x1p-22 * (k + 4))) << bits << " bits, K = " << k;
      }
    }
  });
}

TEST(Quantized, RoundsInputsToTheNearestStep) {
  Variant make(kF32, Layout::kDense);
  const Array x = make.Random({3, 70});
  const Values xs = x.Read();
  const Values extremes = Extremes(xs, 70);
  const Array identity =
      make.Of({70, 70}, Tabulate(70, 70, [](Index i, Index j) { return i == j; }));
  const Array out = make.Empty({3, 70});
  QuantizedLinear({}, x, Pack(identity, 8), 8, kNone, out);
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
  for (const int bits : kBits) {
    const Array packed = Pack(make.Of({2, kGroup}, weights), bits);
    const Values ws = Unpack(make, packed, 2, kGroup, bits);
    const Array out = make.Empty({2, 2});
    QuantizedLinear({}, make.Of({2, kGroup}, xs), packed, bits, kNone, out);
    const Values expected = Tabulate(
        2, 2, [&](Index i, Index j) { return Dot(&xs[i * kGroup], &ws[j * kGroup], kGroup); });
    EXPECT_TRUE(out.Holds(expected, 1e-5)) << bits << " bits";
  }
}

TEST(Quantized, ARowHasTheSameResultInAnyBatch) {
  // Enough for several threads, and for several bands of the input.
  constexpr Index kRows = 110;
  constexpr Index kWidth = 70;
  constexpr Index kDepth = 4096;
  Variant make(kF32, Layout::kDense);
  const Array x = make.Random({kRows, kDepth});
  const Array weight = make.Random({kWidth, kDepth});
  for (const int bits : kBits) {
    const Array packed = Pack(weight, bits);
    const auto multiply = [&](Index first, Index rows) {
      const Array out = make.Empty({rows, kWidth});
      const Tensor some(static_cast<float*>(x.view().data()) + first * kDepth,
                        Tensor::Shape(Shape{rows, kDepth}), kF32, x.view().device());
      QuantizedLinear({}, some, packed, bits, kNone, out);
      return out.Read();
    };
    const Values all = multiply(0, kRows);
    for (const Index rows : {1, 2, 4, 8, 9}) {
      const Index first = kRows - rows * rows;
      EXPECT_EQ(multiply(first, rows), Slice(all, first * kWidth, rows * kWidth)) << rows;
    }
  }
}

TEST(Quantized, NanAndInfinitySpoilOnlyTheirRows) {
  Variant make(kF32, Layout::kDense);
  const double odd[] = {NAN, INFINITY, -INFINITY, 0, 1e-40, 1e15};
  const Array matrix =
      make.Of({6, 40}, Tabulate(6, 40, [&](Index i, Index k) { return k == 5 ? odd[i] : 0; }));
  for (const int bits : kBits) {
    const Array out = make.Empty({6, 6});
    QuantizedLinear({}, matrix, Pack(matrix, bits), bits, kNone, out);
    const Values results = out.Read();
    for (Index i = 0; i < 35; ++i) {
      EXPECT_TRUE(i / 6 < 3 || i % 6 < 3 ? std::isnan(results[i]) : std::abs(results[i]) < 1e-20)
          << bits << " bits at " << i;
    }
    EXPECT_NEAR(results[35], 1e30, 1e28);
  }
}

TEST(Quantized, RefusesBadArguments) {
  Variant make(kF32, Layout::kDense);
  const Array x = make.Random({2, 64});
  const Array packed = Pack(make.Random({16, 64}), 4);
  const Array out = make.Empty({2, 16});
  const auto refuses = [](const char* words, const auto& call) {
    try {
      call();
      ADD_FAILURE() << "no error with: " << words;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  };
  refuses("bits must be 4, 6 or 8", [&] { QuantizedLinear({}, x, packed, 5, kNone, out); });
  refuses("packed must", [&] { QuantizedLinear({}, x, packed, 8, kNone, out); });
  refuses("packed must", [&] { QuantizedLinear({}, x, packed, 4, kNone, make.Empty({2, 17})); });
  refuses("out must", [&] { QuantizedLinear({}, x, packed, 4, kNone, make.Empty({3, 16})); });
  refuses("bias must", [&] { QuantizedLinear({}, x, packed, 4, make.Empty({15}), out); });
  refuses("packed must", [&] { Quantize({}, make.Empty({16, 65}), 4, packed); });
  refuses("input", [&] { QuantizedEmbedding({}, make.Indices({0, 16}), packed, 4, x); });
  const Tensor on_gpu(nullptr, packed.view().shape(), DataType::kUInt8,
                      ops::Device(ops::Device::Type::kNvidia));
  refuses("on the cpu only", [&] { QuantizedLinear({}, x, on_gpu, 4, kNone, out); });
}

}  // namespace
}  // namespace infini::test
