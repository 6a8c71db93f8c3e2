#include "backends/ascend/operators/steps.h"

#include <aclnnop/aclnn_clamp.h>
#include <aclnnop/aclnn_index_select.h>

#include <algorithm>
#include <functional>

#include "backends/ascend/error.h"
#include "backends/ascend/runtime.h"
#include "runtime/declined.h"
#include "runtime/fail.h"

namespace infini::ascend {
namespace {

constexpr aclnnStatus kInvalidArgument = 161002;
constexpr aclnnStatus kTilingRefused = 561002;

}  // namespace

Tensor Reshape(const Tensor& dense, const Integers& shape) {
  return {dense.data(), Tensor::Shape(shape), dense.dtype(), dense.device()};
}

Tensor AsRows(const Tensor& dense) {
  return Reshape(dense, {Count(dense) / Extent(dense, -1), Extent(dense, -1)});
}

Tensor AsSigned(const Tensor& tensor) {
  DataType dtype = tensor.dtype();
  if (dtype == DataType::kUInt16) dtype = DataType::kInt16;
  if (dtype == DataType::kUInt32) dtype = DataType::kInt32;
  if (dtype == DataType::kUInt64) dtype = DataType::kInt64;
  return {tensor.data(), tensor.shape(), dtype, tensor.device(), tensor.strides()};
}

void Steps::CheckPlan(aclnnStatus status, const char* name) const {
  if (status == 0) return;
  try {
    Check(status, Concat(name, "GetWorkspaceSize"));
  } catch (const Error& error) {
    if (has_written_ || (status != kInvalidArgument && status != kTilingRefused)) throw;
    throw rt::Declined(Concat("is refused by CANN: ", error.what()));
  }
}

void Steps::Execute(Enqueue enqueue, const char* name, std::uint64_t workspace_size,
                    aclOpExecutor* executor) {
  try {
    if (workspace_size > workspace_.size()) workspace_ = Take(workspace_size, 1);
  } catch (...) {
    // Only the second phase frees an executor, unless it was made repeatable.
    aclSetAclOpExecutorRepeatable(executor);
    aclDestroyAclOpExecutor(executor);
    throw;
  }
  void* workspace = workspace_size == 0 ? nullptr : workspace_.data();
  Check(enqueue(workspace, workspace_size, executor, launch_.stream()), name);
}

std::span<char> Steps::Take(std::size_t count, std::size_t element_size) {
  return {static_cast<char*>(launch_.ScratchBytes(count, element_size)), count * element_size};
}

bool Steps::IsTemp(const Tensor& tensor) const {
  const auto* address = static_cast<const char*>(tensor.data());
  return std::ranges::any_of(temps_, [&](std::span<char> temp) {
    return std::greater_equal()(address, temp.data()) &&
           std::less()(address, temp.data() + temp.size());
  });
}

Tensor Steps::Temp(const Tensor::Shape& shape, DataType dtype) {
  temps_.push_back(Take(Tensor(nullptr, shape).numel(), rt::ElementSize(dtype)));
  return {temps_.back().data(), shape, dtype, launch_.device()};
}

Tensor Steps::Constant(Scalar value, DataType dtype) {
  Tensor out = Temp({1}, dtype);
  Fill(value, out);
  return out;
}

Tensor Steps::Clone(const Tensor& x, DataType dtype) {
  Tensor out = Temp(x.shape(), dtype);
  Copy(x, out);
  return out;
}

Tensor Steps::Dense(const Tensor& x, DataType dtype) {
  return x.IsContiguous() && x.dtype() == dtype ? x : Clone(x, dtype);
}

Tensor Steps::DenseApart(const Tensor& x, const Tensor& out) {
  return x.data() == out.data() ? Clone(x, x.dtype()) : Dense(x);
}

Tensor Steps::Clamp(const Tensor& indices, Index count) {
  const DataType dtype = indices.dtype();
  const Index last = std::min<Index>(count - 1, dtype == DataType::kInt32 ? INT32_MAX : INT64_MAX);
  Tensor out = Temp({indices.numel()}, dtype);
  Run(ACLNN(Clamp), Reshape(Dense(indices), {Count(indices)}), ScalarFor{dtype, 0},
      ScalarFor{dtype, last}, Out{out});
  return out;
}

Tensor Steps::Gather(const Tensor& table, const Tensor& indices) {
  Tensor::Shape shape = table.shape();
  shape[0] = indices.numel();
  Tensor out = Temp(shape, table.dtype());
  Run(ACLNN(IndexSelect), Readable(table), 0, indices, Out{out});
  return out;
}

Integers Steps::Read(const Tensor& x) {
  Tensor on_host = x;
  std::vector<std::int32_t> copy;
  if (x.device().type() != rt::Device::Type::kCpu) {
    copy.resize(x.numel());
    const Tensor dense = Dense(x);
    // To pageable memory, this is done on return. A blocking copy would wait for every stream.
    Runtime().CopyAsync(copy.data(), dense.data(), copy.size() * sizeof(std::int32_t),
                        rt::runtime::kMemcpyDeviceToHost, launch_.stream());
    on_host = Tensor(copy.data(), x.shape(), x.dtype());
  }
  Integers values(x.numel());
  for (Index i = 0; i < Count(x); ++i) values[i] = rt::IndexAt(on_host, i);
  return values;
}

}  // namespace infini::ascend
