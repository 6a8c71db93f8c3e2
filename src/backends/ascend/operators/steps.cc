#include "backends/ascend/operators/steps.h"

#include <aclnnop/aclnn_clamp.h>
#include <aclnnop/aclnn_copy.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <aclnnop/aclnn_flip.h>
#include <aclnnop/aclnn_index_select.h>

#include <algorithm>
#include <array>
#include <vector>

#include "backends/ascend/error.h"
#include "backends/ascend/runtime.h"
#include "runtime/declined.h"
#include "runtime/fail.h"

namespace infini::ascend {
namespace {

// A bad argument, a shape without a tiling, and either of those in one of an operator's own steps.
// The last also covers real faults, which CANN's text tells apart.
constexpr std::array<aclnnStatus, 3> kRefusals = {161002, 561002, 561103};

}  // namespace

void CheckPlanned(aclnnStatus status, const char* name) {
  if (status != 0) Check(status, Concat(name, "GetWorkspaceSize"));
}

// Only the second phase frees an executor, unless it was made repeatable.
void Discard(aclOpExecutor* executor) {
  if (executor == nullptr) return;
  if (Succeeded(aclSetAclOpExecutorRepeatable(executor))) aclDestroyAclOpExecutor(executor);
}

void Steps::CheckPlan(aclnnStatus status, const char* name) const {
  try {
    CheckPlanned(status, name);
  } catch (const Error& error) {
    if (has_written_ || std::ranges::count(kRefusals, status) == 0) throw;
    throw rt::Declined(Concat("is refused by CANN: ", error.what()));
  }
}

void Steps::Execute(Enqueue enqueue, const char* name, std::uint64_t workspace_size,
                    aclOpExecutor* executor) {
  void* workspace = nullptr;
  try {
    workspace = Workspace(workspace_size);
  } catch (...) {
    Discard(executor);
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
