// Getting a tensor into a form that a kernel takes. All of it is queued on the call's stream, in
// scratch memory, so it neither allocates nor waits.
#pragma once

#include <initializer_list>
#include <optional>

#include "backends/cuda/kernels/view.h"

namespace infini::gpu {

// `to.copy_(from)`: any strides and rank; it broadcasts and converts. Both are on the device.
void CopyTensor(const Tensor& from, const Tensor& to, rt::Launch& launch);

// Dense and uninitialised.
Tensor ScratchTensor(const Tensor::Shape& shape, DataType dtype, rt::Launch& launch);

// The tensor itself if it is dense, 16-byte aligned and of that dtype; else such a copy.
Tensor Dense(const Tensor& tensor, rt::Launch& launch, std::optional<DataType> dtype = {});

// The tensor itself unless it is on the CPU; else a dense copy on the device. The values are read
// before this returns, and a graph keeps them. They travel as kernel parameters, unless they are
// many and not captured: then they pass through pinned memory, which may have to be allocated.
Tensor OnDevice(const Tensor& tensor, rt::Launch& launch);

// The same for each that is present, in place. They share their launches.
void MoveToDevice(std::initializer_list<std::optional<Tensor>*> tensors, rt::Launch& launch);

// Where a kernel writes a tensor: in place if that is `usable` and fits a `View`; else in dense
// scratch memory, which `Commit` copies back.
class Output {
 public:
  Output(const Tensor& target, rt::Launch& launch, bool usable = true);

  // For a kernel that also reads the tensor, or writes only some of it.
  static Output Updating(const Tensor& target, rt::Launch& launch, bool usable = true);

  const Tensor& tensor() const { return staged_ ? *staged_ : target_; }
  void Commit() const;

 private:
  Tensor target_;
  std::optional<Tensor> staged_;
  rt::Launch* launch_;
};

}  // namespace infini::gpu
