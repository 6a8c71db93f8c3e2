// What the operators are written in: CNNL calls on one queue, and their temporaries.
#pragma once

#include "backends/cambricon/operators/descriptors.h"
#include "backends/cambricon/operators/handles.h"
#include "ops/vendor/staging.h"

namespace infini::cambricon {

using ops::AsRows;
using ops::Reshape;
using rt::Count;
using rt::Extent;

// Whether `Steps::Copy` can do it.
bool CanConvert(DataType from, DataType to);

// Only copies, fills and products give CNNL tensors that are not dense.
class Steps final : public ops::vendor::Staging {
 public:
  explicit Steps(rt::Launch& launch) : Staging(launch), handle_(launch) {}

  cnnlHandle_t handle() const { return handle_.get(); }
  using Staging::Workspace;

  void GatherInto(const Tensor& table, const Tensor& indices, const Tensor& out) override;
  // `table[indices[t]] = rows[t]`. All are dense, and the indices in range.
  void Scatter(const Tensor& rows, const Tensor& indices, const Tensor& table);

 private:
  void FillStrided(Scalar value, const Tensor& out) override;
  void CopyStrided(const Tensor& source, const Tensor& out) override;
  void Flip(const Tensor& source, const Integers& axes, const Tensor& out) override;
  void Clip(const Tensor& indices, Index last, const Tensor& out) override;

  BorrowedHandle handle_;
};

}  // namespace infini::cambricon
