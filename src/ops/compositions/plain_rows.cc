#include "ops/compositions/plain_rows.h"

#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "ops/plain_row.h"

namespace infini::ops::compose {
namespace {

using detail::Number;
using detail::PlainRow;
using detail::Plane;
using detail::Term;
using detail::WeightFormat;
using enum detail::Term;

constexpr Index kGroupSize = detail::kPackedGroupSize;

// Whole numbers as their bits from `bit` up, and those below. No primitive shifts or masks.
std::pair<Tensor, Tensor> SplitAt(Composer& c, const Tensor& x, int bit) {
  Tensor upper = c.Float(c.Convert(c.Scale(x, std::ldexp(1, -bit)), DataType::kInt32));
  return {upper, c.Add(x, upper, -(1 << bit))};
}

// `entry(index)`, for indices below 16. A longer table could not be made within a graph.
template <typename Entry>
Tensor FromTable(Composer& c, const Tensor& indices, const Entry& entry) {
  std::vector<float> table(16);
  for (int i = 0; i < std::ssize(table); ++i) table[i] = entry(i);
  const Tensor found = c.Gather(c.Upload(table), c.Convert(indices, DataType::kInt32));
  return {found.data(), indices.shape(), found.dtype(), found.device()};
}

Tensor Fp8Values(Composer& c, const Tensor& bytes) {
  const auto [sign, magnitude] = SplitAt(c, bytes, 7);
  const auto [exponent, fraction] = SplitAt(c, magnitude, 3);
  const Tensor steps =
      c.Add(fraction, FromTable(c, exponent, [](int e) { return e > 0 ? 8.0F : 0.0F; }));
  const Tensor step =
      FromTable(c, exponent, [](int e) { return std::ldexp(1.0F, std::max(e, 1) - 10); });
  return c.Where(c.Less(magnitude, c.Constant(127)),
                 c.Mul(c.Mul(steps, step), c.Add(c.Constant(1), sign, -2)),
                 c.Constant(std::numeric_limits<double>::quiet_NaN()));
}

// What a number of at most 8 bits means by them.
Tensor ValuesOf(Composer& c, const Tensor& bits, Number number) {
  switch (number.kind) {
    case Number::Kind::kNegated:
      return c.Scale(bits, -1);
    case Number::Kind::kSigned:
      return c.Add(bits, SplitAt(c, bits, 7).first, -256);
    case Number::Kind::kFloat:
      return Fp8Values(c, bits);
    case Number::Kind::kExponent: {
      const auto [high, low] = SplitAt(c, bits, 4);
      return c.Mul(FromTable(c, high, [](int e) { return std::ldexp(1.0F, 16 * e - 120); }),
                   FromTable(c, low, [](int e) { return std::ldexp(1.0F, e - 8); }));
    }
    case Number::Kind::kNonLinear:
    case Number::Kind::kDoubledFp4:
    case Number::Kind::kBell:
      return FromTable(c, bits,
                       [&](int i) { return static_cast<float>(detail::LevelsOf(number)[i]); });
    default:
      return number.zero == 0 ? bits : c.Sub(bits, c.Constant(number.zero));
  }
}

class Rows {
 public:
  Rows(Composer& c, const Tensor& packed, const WeightFormat& format, Index columns)
      : c_(c),
        packed_(packed),
        format_(format),
        layout_(format, columns),
        count_(Extent(packed, 0)),
        columns_(static_cast<Index>(layout_.columns())),
        run_(std::min<Index>(static_cast<Index>(format.terms[kScale].columns), kGroupSize)) {}

  Tensor Weights() const {
    const Plane high = Plane::High(format_.code.bits);
    Tensor codes = Codes(Plane::Low(format_.code.bits));
    if (high.bits > 0) codes = c_.Add(codes, Codes(high), 1 << high.first);
    Tensor weights = ValuesOf(c_, codes, format_.code);
    if (format_.terms[kZeroPoint].Exists()) weights = c_.Sub(weights, OfRuns(kZeroPoint));
    weights = c_.Mul(weights, Nested(kScale, kOuterScale));
    if (format_.terms[kOffset].Exists()) weights = c_.Add(weights, Nested(kOffset, kOuterOffset));
    return Reshape(weights, {count_, columns_});
  }

 private:
  // `[runs, run_]`.
  Tensor Codes(Plane plane) const {
    const Index groups = columns_ / kGroupSize;
    const Index group_bytes = Index{4} * format_.code.bits;
    const Tensor words =
        rt::SplitAxis(Narrow(packed_, 1, 0, groups * group_bytes), 1, groups, group_bytes);
    const Tensor own = c_.Float(Narrow(words, 2, Index{4} * plane.first, Index{4} * plane.bits));
    return Reshape(FieldsOf(c_, Reshape(own, {Count(own) / 4, 4}), plane.bits),
                   {count_ * columns_ / run_, run_});
  }

  // `[rows, numbers]`, where there may be more than the rows need.
  Tensor Numbers(Term term) const {
    const Number number = format_.terms[term].number;
    const auto count = static_cast<Index>(format_.terms[term].Count(layout_.columns()));
    const auto start = static_cast<Index>(layout_.StartOf(term));
    if (number.bits > 8) {
      const DataType dtype = number.bits == 32                  ? DataType::kFloat32
                             : number == detail::kFloat16Number ? DataType::kFloat16
                                                                : DataType::kBFloat16;
      return c_.Float(Narrow(ViewAs(packed_, dtype), 1, 8 * start / number.bits, count));
    }
    const auto bits = static_cast<int>(PlainRow::BitsOf(number));
    const Tensor bytes = c_.Float(Narrow(packed_, 1, start, (count * bits + 7) / 8));
    const Tensor fields = FieldsOf(c_, Reshape(bytes, {Count(bytes), 1}), bits);
    return ValuesOf(c_, Reshape(fields, {count_, Count(fields) / count_}), number);
  }

  // `[runs, 1]`.
  Tensor OfRuns(Term term) const {
    Tensor numbers = Numbers(term);
    if (const std::size_t repeats = format_.terms[term].columns / run_; repeats > 1) {
      const Tensor repeated = c_.Temp({numbers.size(0), numbers.size(1), repeats});
      c_.Store(Unsqueeze(numbers, 2), repeated);
      numbers = Reshape(repeated, {count_, Count(repeated) / count_});
    }
    return Reshape(c_.Dense(Narrow(numbers, 1, 0, columns_ / run_)), {count_ * columns_ / run_, 1});
  }

  Tensor Nested(Term inner, Term outer) const {
    return format_.terms[outer].Exists() ? c_.Mul(OfRuns(inner), OfRuns(outer)) : OfRuns(inner);
  }

  Composer& c_;
  const Tensor& packed_;
  const WeightFormat& format_;
  PlainRow layout_;
  Index count_;
  Index columns_;
  // Of columns that agree in every term.
  Index run_;
};

}  // namespace

Tensor FieldsOf(Composer& c, const Tensor& bytes, int bits) {
  Tensor rest = Unsqueeze(c.Float(bytes), 1);
  if (bits == 8) return rest;
  Tensor fields = c.Temp({bytes.size(0), static_cast<std::size_t>(8 / bits), bytes.size(1)});
  for (int i = 8 / bits - 1; i > 0; --i) {
    const auto [upper, lower] = SplitAt(c, rest, i * bits);
    c.Store(upper, Narrow(fields, 1, i, 1));
    rest = lower;
  }
  c.Store(rest, Narrow(fields, 1, 0, 1));
  return fields;
}

Tensor Dequantize(Composer& c, const Tensor& packed, const WeightFormat& format, Index columns) {
  return Narrow(Rows(c, packed, format, columns).Weights(), 1, 0, columns);
}

}  // namespace infini::ops::compose
