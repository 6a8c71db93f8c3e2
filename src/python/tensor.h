// `infini.rt.Tensor`: a view, and whatever keeps its memory alive.
#pragma once

#include "infini/rt/tensor_view.h"
#include "python/tensor_import.h"

namespace infini::python {

struct Tensor {
  rt::TensorView view;
  Access access = Access::kWritable;
  nb::object keeper;
};

// Contiguous and uninitialised.
Tensor EmptyTensor(const rt::TensorView::Shape& shape, rt::DataType dtype, rt::Device device);

// A contiguous copy, complete on return.
Tensor CopyTensor(const Tensor& source, rt::DataType dtype, rt::Device device);

// The capsule that `__dlpack__` returns, of DLPack 1 or of the older kind. `flags` adds to those
// that the tensor implies.
nb::object ExportDlpack(const Tensor& tensor, std::uint64_t flags);
nb::object ExportLegacyDlpack(const Tensor& tensor);

// Throws unless the device exists.
void CheckDevice(rt::Device device);

// Waits for all of the device's work, without the GIL.
void Synchronize(rt::Device device);

}  // namespace infini::python
