// What the operators are written in: aclnn calls on one stream, and their temporaries.
#pragma once

#include <cstdint>
#include <span>
#include <type_traits>

#include "backends/ascend/error.h"
#include "backends/ascend/operators/descriptors.h"
#include "ops/vendor/staging.h"
#include "runtime/views.h"

// The first argument of `Steps::Run`: both phases of `aclnn<name>`.
#define ACLNN(name) \
  ::infini::ascend::Phases { aclnn##name##GetWorkspaceSize, aclnn##name, "aclnn" #name }

namespace infini::ascend {

using ops::AsRows;
using ops::Reshape;
using ops::vendor::AsSigned;
using rt::Count;
using rt::Extent;
using rt::Narrow;
using rt::Rank;

using Enqueue = aclnnStatus (*)(void*, std::uint64_t, aclOpExecutor*, aclrtStream);

template <typename Plan>
struct Phases {
  Plan plan;
  Enqueue enqueue;
  const char* name;
};

template <typename Plan>
Phases(Plan, Enqueue, const char*) -> Phases<Plan>;

void CheckPlanned(aclnnStatus status, const char* name);
// For one that will not be queued.
void Discard(aclOpExecutor* executor);

// Plans and queues one call, with a workspace that is known to be large enough.
template <typename Plan, typename... Arguments>
void RunIn(std::span<char> workspace, void* stream, const Phases<Plan>& phases,
           const Arguments&... arguments) {
  Descriptors descriptors;
  std::uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  CheckPlanned(phases.plan(descriptors.Of(arguments)..., &size, &executor), phases.name);
  Check(phases.enqueue(workspace.data(), workspace.size(), executor, stream), phases.name);
}

class Steps final : public ops::vendor::Staging {
 public:
  using Staging::launch;
  using Staging::Staging;

  // Queues one call; see `Descriptors` for its arguments. If its first phase refuses them before
  // any step has written an output of the operator, this throws `rt::Declined`.
  template <typename Plan, typename... Arguments>
  void Run(const Phases<Plan>& phases, const Arguments&... arguments) {
    Descriptors descriptors;
    std::uint64_t workspace_size = 0;
    aclOpExecutor* executor = nullptr;
    CheckPlan(phases.plan(descriptors.Of(arguments)..., &workspace_size, &executor), phases.name);
    has_written_ = (has_written_ || ... || IsResult(arguments));
    Execute(phases.enqueue, phases.name, workspace_size, executor);
  }

  // Only the first phase.
  template <typename Plan, typename... Arguments>
  std::uint64_t WorkspaceSize(const Phases<Plan>& phases, const Arguments&... arguments) const {
    Descriptors descriptors;
    std::uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    CheckPlan(phases.plan(descriptors.Of(arguments)..., &size, &executor), phases.name);
    Discard(executor);
    return size;
  }

  // Without negative strides.
  Tensor Readable(const Tensor& x) override { return IsDescribable(x) ? x : Dense(x); }
  void GatherInto(const Tensor& table, const Tensor& indices, const Tensor& out) override;

  // The values of a 1-d int32 tensor. Waits for the stream unless it is on the host.
  Integers Read(const Tensor& x);

 private:
  void FillStrided(Scalar value, const Tensor& out) override;
  void CopyStrided(const Tensor& source, const Tensor& out) override;
  void Flip(const Tensor& source, const Integers& axes, const Tensor& out) override;
  void Clip(const Tensor& indices, Index last, const Tensor& out) override;

  template <typename T>
  bool IsResult(const T& argument) const {
    if constexpr (std::is_same_v<T, Out>) return !IsTemp(argument.tensor);
    return false;
  }
  void CheckPlan(aclnnStatus status, const char* name) const;
  void Execute(Enqueue enqueue, const char* name, std::uint64_t workspace_size,
               aclOpExecutor* executor);

  bool has_written_ = false;
};

}  // namespace infini::ascend
