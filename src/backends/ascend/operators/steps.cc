#include "backends/ascend/operators/steps.h"

#include <aclnnop/aclnn_clamp.h>
#include <aclnnop/aclnn_copy.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <aclnnop/aclnn_flip.h>
#include <aclnnop/aclnn_index_select.h>

#include <vector>

#include "backends/ascend/error.h"
#include "backends/ascend/runtime.h"
#include "runtime/declined.h"
#include "runtime/fail.h"

namespace infini::ascend {
namespace {

constexpr aclnnStatus kInvalidArgument = 161002;
constexpr aclnnStatus kTilingRefused = 561002;

}  // namespace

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
  void* workspace = nullptr;
  try {
    workspace = Workspace(workspace_size);
  } catch (...) {
    // Only the second phase frees an executor, unless it was made repeatable.
    aclSetAclOpExecutorRepeatable(executor);
    aclDestroyAclOpExecutor(executor);
    throw;
  }
  Check(enqueue(workspace, workspace_size, executor, launch().stream()), name);
}

void Steps::FillStrided(Scalar value, const Tensor& out) {
  Run(ACLNN(InplaceFillScalar), Out{out}, ScalarFor{out.dtype(), value});
}

void Steps::CopyStrided(const Tensor& source, const Tensor& out) {
  Run(ACLNN(InplaceCopy), Out{out}, source);
}

void Steps::Flip(const Tensor& source, const Integers& axes, const Tensor& out) {
  Run(ACLNN(Flip), AsSigned(source), axes, Out{AsSigned(out)});
}

void Steps::Clip(const Tensor& indices, Index last, const Tensor& out) {
  Run(ACLNN(Clamp), indices, ScalarFor{out.dtype(), 0}, ScalarFor{out.dtype(), last}, Out{out});
}

void Steps::GatherInto(const Tensor& table, const Tensor& indices, const Tensor& out) {
  Run(ACLNN(IndexSelect), Readable(table), 0, indices, Out{out});
}

Integers Steps::Read(const Tensor& x) {
  Tensor on_host = x;
  std::vector<std::int32_t> copy;
  if (x.device().type() != rt::Device::Type::kCpu) {
    copy.resize(x.numel());
    const Tensor dense = Dense(x);
    // To pageable memory, this is done on return. A blocking copy would wait for every stream.
    Runtime().CopyAsync(copy.data(), dense.data(), copy.size() * sizeof(std::int32_t),
                        rt::runtime::kMemcpyDeviceToHost, launch().stream());
    on_host = Tensor(copy.data(), x.shape(), x.dtype());
  }
  Integers values(x.numel());
  for (Index i = 0; i < Count(x); ++i) values[i] = rt::IndexAt(on_host, i);
  return values;
}

}  // namespace infini::ascend
