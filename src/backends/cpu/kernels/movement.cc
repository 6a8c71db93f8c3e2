#include <algorithm>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "backends/cpu/thread_pool.h"
#include "ops/args/cat.h"
#include "ops/args/fill.h"
#include "ops/args/tril.h"
#include "ops/args/triu.h"

namespace infini::cpu {
namespace {

void Cat(const ops::CatArgs& args, rt::Launch& /*launch*/) {
  Index start = 0;
  for (const Tensor& member : args.tensors) {
    if (member.numel() == 0) continue;
    const Index length = Extent(member, args.dim);
    CopyTensor(member, rt::Narrow(args.out, args.dim, start, length));
    start += length;
  }
}

void Fill(const ops::FillArgs& args, rt::Launch& /*launch*/) {
  double real = args.value.real();
  std::int64_t integer = args.value.integer();
  const Tensor::Shape scalar;
  const Tensor value =
      args.value_tensor ? *args.value_tensor
      : args.value.is_integer()
          ? Tensor(&integer, scalar, real < 0 ? DataType::kInt64 : DataType::kUInt64)
          : Tensor(&real, scalar, DataType::kFloat64);
  std::uint64_t element = 0;
  const Tensor converted(&element, scalar, args.out.dtype());
  CopyTensor(value, converted);
  CopyTensor(converted, args.out);
}

// Keeps the entries with `lowest <= column - row <= highest`.
void KeepDiagonals(const Tensor& input, Index lowest, Index highest, const Tensor& out) {
  const Index rows = Extent(out, -2);
  const Index columns = Extent(out, -1);
  lowest = std::clamp(lowest, -rows, columns);
  highest = std::clamp(highest, -rows, columns);
  ParallelFor(RowCount(out), columns, [&](Index begin, Index end) {
    constexpr std::uint64_t kZero = 0;
    for (Index row = begin; row < end; ++row) {
      const Index first = std::clamp<Index>(row % rows + lowest, 0, columns);
      const Index last = std::clamp<Index>(row % rows + highest + 1, first, columns);
      const auto at = [&](const Tensor& tensor, Index column) {
        return Address(tensor,
                       rt::OffsetOf(tensor, row, Rank(tensor) - 1) + column * tensor.stride(-1));
      };
      const Index stride = out.stride(-1);
      const std::size_t size = out.element_size();
      CopyElements(&kZero, 0, at(out, 0), stride, first, size);
      CopyElements(at(input, first), input.stride(-1), at(out, first), stride, last - first, size);
      CopyElements(&kZero, 0, at(out, last), stride, columns - last, size);
    }
  });
}

void Tril(const ops::TrilArgs& args, rt::Launch& /*launch*/) {
  KeepDiagonals(args.input, INT64_MIN, args.diagonal, args.out);
}

void Triu(const ops::TriuArgs& args, rt::Launch& /*launch*/) {
  KeepDiagonals(args.input, args.diagonal, INT64_MAX, args.out);
}

const Registration<Cat> kCat;
const Registration<Fill> kFill;
const Registration<Tril> kTril;
const Registration<Triu> kTriu;

}  // namespace
}  // namespace infini::cpu
