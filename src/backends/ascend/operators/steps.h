// What the operators are written in: aclnn calls on one stream, and their temporaries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "backends/ascend/operators/descriptors.h"
#include "runtime/launch.h"
#include "runtime/views.h"

// The first argument of `Steps::Run`: both phases of `aclnn<name>`.
#define ACLNN(name) \
  ::infini::ascend::Phases { aclnn##name##GetWorkspaceSize, aclnn##name, "aclnn" #name }

namespace infini::ascend {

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

// A dense tensor under another shape.
Tensor Reshape(const Tensor& dense, const Integers& shape);
// A dense tensor of 1 axis or more, as a matrix whose rows are its last axis.
Tensor AsRows(const Tensor& dense);
// The same bits, as the signed type where aclnn lacks the unsigned one.
Tensor AsSigned(const Tensor& tensor);

// Unless a method says otherwise, its tensors may have any strides and rank, and are not empty.
class Steps {
 public:
  explicit Steps(rt::Launch& launch) : launch_(launch) {}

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

  Tensor Temp(const Tensor::Shape& shape, DataType dtype);
  // One element.
  Tensor Constant(Scalar value, DataType dtype);
  void Fill(Scalar value, const Tensor& out);
  // Converts and broadcasts. Either may be empty.
  void Copy(const Tensor& source, const Tensor& out);
  Tensor Clone(const Tensor& x, DataType dtype);

  // These return `x` itself where they can.
  Tensor Dense(const Tensor& x, DataType dtype);
  Tensor Dense(const Tensor& x) { return Dense(x, x.dtype()); }
  // Dense, and not the view `out`, for a kernel that may not work in place.
  Tensor DenseApart(const Tensor& x, const Tensor& out);
  // Without negative strides.
  Tensor Readable(const Tensor& x) { return IsDescribable(x) ? x : Dense(x); }

  // Has `write` fill a dense tensor of the shape of `out`, whose values end up in `out`.
  template <typename Write>
  void Into(const Tensor& out, DataType dtype, const Write& write) {
    const bool is_direct = out.IsContiguous() && out.dtype() == dtype;
    const Tensor target = is_direct ? out : Temp(out.shape(), dtype);
    write(target);
    if (!is_direct) Copy(target, out);
  }
  template <typename Write>
  void Into(const Tensor& out, const Write& write) {
    Into(out, out.dtype(), write);
  }

  // Dense and 1-d, with each index moved to the nearest one in `[0, count)`.
  Tensor Clamp(const Tensor& indices, Index count);
  // The rows of `table` at dense, 1-d indices that are in range.
  Tensor Gather(const Tensor& table, const Tensor& indices);

  // The values of a 1-d int32 tensor. Waits for the stream unless it is on the host.
  Integers Read(const Tensor& x);

 private:
  template <typename T>
  bool IsResult(const T& argument) const {
    if constexpr (std::is_same_v<T, Out>) return !IsTemp(argument.tensor);
    return false;
  }
  bool IsTemp(const Tensor& tensor) const;
  void CheckPlan(aclnnStatus status, const char* name) const;
  void Execute(Enqueue enqueue, const char* name, std::uint64_t workspace_size,
               aclOpExecutor* executor);
  std::span<char> Take(std::size_t count, std::size_t element_size);

  rt::Launch& launch_;
  std::vector<std::span<char>> temps_;
  // The stream orders the steps, so they share it.
  std::span<char> workspace_;
  bool has_written_ = false;
};

}  // namespace infini::ascend
