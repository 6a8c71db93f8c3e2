// The private operators, as plain loops: on the CPU, the composed slot runs only on request.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "ops/args/primitive_cumsum.h"
#include "ops/args/primitive_index_copy.h"
#include "ops/args/primitive_index_select.h"
#include "ops/args/primitive_less.h"
#include "ops/args/primitive_log.h"
#include "ops/args/primitive_max.h"
#include "ops/args/primitive_rsqrt.h"
#include "ops/args/primitive_sort.h"
#include "ops/args/primitive_sum.h"
#include "ops/args/primitive_tanh.h"
#include "ops/args/primitive_where.h"

namespace infini::cpu {
namespace {

template <typename T>
std::span<T> Elements(const Tensor& dense) {
  return {static_cast<T*>(dense.data()), dense.numel()};
}

template <typename T>
std::span<T> Row(const Tensor& dense, Index row) {
  return {static_cast<T*>(dense.data()) + row * Extent(dense, -1), dense.size(-1)};
}

template <typename Args>
void Apply(const Args& args, float (*function)(float)) {
  std::ranges::transform(Elements<float>(args.input), Elements<float>(args.out).begin(), function);
}

void RunRsqrt(const ops::PrimitiveRsqrtArgs& args, rt::Launch& /*launch*/) {
  Apply(args, [](float x) { return 1 / std::sqrt(x); });
}

void RunLog(const ops::PrimitiveLogArgs& args, rt::Launch& /*launch*/) {
  Apply(args, [](float x) { return std::log(x); });
}

void RunTanh(const ops::PrimitiveTanhArgs& args, rt::Launch& /*launch*/) {
  Apply(args, [](float x) { return std::tanh(x); });
}

void RunSum(const ops::PrimitiveSumArgs& args, rt::Launch& /*launch*/) {
  for (Index row = 0; row < Count(args.out); ++row) {
    const std::span values = Row<float>(args.input, row);
    Row<float>(args.out, row)[0] =
        static_cast<float>(std::reduce(values.begin(), values.end(), 0.0, std::plus<double>()));
  }
}

void RunMax(const ops::PrimitiveMaxArgs& args, rt::Launch& /*launch*/) {
  for (Index row = 0; row < Count(args.out); ++row) {
    float largest = -kInfinity;
    for (const float value : Row<float>(args.input, row)) {
      if (value > largest || std::isnan(value)) largest = value;
    }
    Row<float>(args.out, row)[0] = largest;
  }
}

template <typename T, typename Wide>
void Accumulate(const Tensor& input, const Tensor& out) {
  for (Index row = 0; row < RowCount(out); ++row) {
    Wide total = 0;
    T* next = Row<T>(out, row).data();
    for (const T value : Row<T>(input, row)) *next++ = static_cast<T>(total += value);
  }
}

void RunCumsum(const ops::PrimitiveCumsumArgs& args, rt::Launch& /*launch*/) {
  if (args.out.dtype() == DataType::kFloat32)
    return Accumulate<float, double>(args.input, args.out);
  Accumulate<std::int32_t, Index>(args.input, args.out);
}

void RunSort(const ops::PrimitiveSortArgs& args, rt::Launch& /*launch*/) {
  for (Index row = 0; row < RowCount(args.out); ++row) {
    const std::span values = Row<float>(args.input, row);
    const std::span order = Row<Index>(args.indices, row);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](Index a, Index b) {
      return values[a] > values[b] || (values[a] == values[b] && a < b);
    });
    std::ranges::transform(order, Row<float>(args.out, row).begin(),
                           [&](Index i) { return values[i]; });
  }
}

template <typename T>
void Compare(const Run& run) {
  const auto* input = static_cast<const T*>(run.in[0]);
  std::transform(input, input + run.count, static_cast<const T*>(run.in[1]),
                 static_cast<bool*>(run.out), std::less());
}

void RunLess(const ops::PrimitiveLessArgs& args, rt::Launch& /*launch*/) {
  const DataType dtype = args.input.dtype();
  const auto body = dtype == DataType::kFloat32 ? &Compare<float>
                    : dtype == DataType::kInt32 ? &Compare<std::int32_t>
                                                : &Compare<std::int64_t>;
  ForEachRun(args.out, {&args.input, &args.other}, [=](const Run& run) { body(run); });
}

template <typename Bits>
void Choose(const Run& run) {
  const auto* condition = static_cast<const std::uint8_t*>(run.in[0]);
  const auto* input = static_cast<const Bits*>(run.in[1]);
  const auto* other = static_cast<const Bits*>(run.in[2]);
  auto* out = static_cast<Bits*>(run.out);
  for (Index i = 0, count = run.count; i < count; ++i) {
    const Bits if_true = input[i];
    const Bits if_false = other[i];
    out[i] = condition[i] != 0 ? if_true : if_false;
  }
}

void RunWhere(const ops::PrimitiveWhereArgs& args, rt::Launch& /*launch*/) {
  const std::size_t size = args.out.element_size();
  const auto body = size == 2   ? &Choose<std::uint16_t>
                    : size == 4 ? &Choose<std::uint32_t>
                                : &Choose<std::uint64_t>;
  ForEachRun(args.out, {&args.condition, &args.input, &args.other},
             [=](const Run& run) { body(run); });
}

void RunIndexSelect(const ops::PrimitiveIndexSelectArgs& args, rt::Launch& /*launch*/) {
  for (Index t = 0; t < Count(args.index); ++t) {
    CopyTensor(args.input[IndexAt(args.index, t)], args.out[t]);
  }
}

void RunIndexCopy(const ops::PrimitiveIndexCopyArgs& args, rt::Launch& /*launch*/) {
  for (Index t = 0; t < Count(args.index); ++t) {
    CopyTensor(args.input[t], args.out[IndexAt(args.index, t)]);
  }
}

const Registration<RunRsqrt> kRsqrt;
const Registration<RunLog> kLog;
const Registration<RunTanh> kTanh;
const Registration<RunSum> kSum;
const Registration<RunMax> kMax;
const Registration<RunCumsum> kCumsum;
const Registration<RunSort> kSort;
const Registration<RunLess> kLess;
const Registration<RunWhere> kWhere;
const Registration<RunIndexSelect> kIndexSelect;
const Registration<RunIndexCopy> kIndexCopy;

}  // namespace
}  // namespace infini::cpu
