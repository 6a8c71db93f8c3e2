#include "backends/cambricon/operators/steps.h"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace infini::cambricon {
namespace {

// A dense tensor, as a matrix with a row for each entry of its first axis.
Tensor ByEntry(const Tensor& dense) {
  return Reshape(dense, {Extent(dense, 0), Count(dense) / Extent(dense, 0)});
}

}  // namespace

void Steps::FillStrided(Scalar value, const Tensor& out) {
  const std::uint64_t bytes = Encoded(out.dtype(), value);
  INFINI_CNNL(cnnlFill_v3, handle(), CNNL_POINTER_MODE_HOST, &bytes, Described(AsNative(out)).get(),
              out.data());
}

void Steps::Flip(const Tensor& source, const Integers& axes, const Tensor& out) {
  const Tensor input = Dense(source);
  std::vector<int> dimensions(axes.begin(), axes.end());
  const Described both(AsNative(out));
  INFINI_CNNL(cnnlFlip, handle(), dimensions.data(), AsInt(std::ssize(axes)), both.get(),
              input.data(), both.get(), out.data());
}

void Steps::Clip(const Tensor& indices, Index last, const Tensor& out) {
  const std::uint64_t lowest = Encoded(out.dtype(), 0);
  const std::uint64_t highest = Encoded(out.dtype(), last);
  const Described both(out);
  INFINI_CNNL(cnnlClip_v2, handle(), CNNL_POINTER_MODE_HOST, both.get(), indices.data(), &lowest,
              &highest, both.get(), out.data());
}

void Steps::GatherInto(const Tensor& table, const Tensor& indices, const Tensor& out) {
  const Tensor rows = ByEntry(Dense(table));
  INFINI_CNNL(cnnlIndexSelect, handle(), 0, Described(rows).get(), rows.data(),
              Described(indices).get(), indices.data(), Described(ByEntry(out)).get(), out.data());
}

void Steps::Scatter(const Tensor& rows, const Tensor& indices, const Tensor& table) {
  const Tensor wide = Dense(indices, DataType::kInt64);
  const Described source(ByEntry(rows));
  const Described index(wide);
  const Described target(ByEntry(table));
  std::size_t size = 0;
#ifdef INFINI_CNNL_INDEX_COPY_V2
  INFINI_CNNL(cnnlGetIndexCopyWorkspaceSize_v2, handle(), 0, target.get(), source.get(),
              index.get(), target.get(), &size);
#else
  INFINI_CNNL(cnnlGetIndexCopyWorkspaceSize, handle(), index.get(), &size);
#endif
  INFINI_CNNL(cnnlIndexCopy, handle(), 0, /*deterministic=*/true, target.get(), table.data(),
              source.get(), rows.data(), index.get(), wide.data(), Workspace(size), size,
              target.get(), table.data());
}

}  // namespace infini::cambricon
