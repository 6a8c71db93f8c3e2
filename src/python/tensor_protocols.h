// One reader for each way in which a Python object describes its memory.
#pragma once

#include "infini/rt/tensor_view.h"
#include "python/dlpack.h"
#include "python/tensor_import.h"

namespace infini::python {

// Through `table` unless that is null, else `__dlpack__`. The result owns the memory.
nb::object ReadDlpack(nb::handle object, const dlpack::ExchangeTable* table, rt::TensorView& view,
                      Access& access);

// `data_ptr()`, `shape`, `stride()`, `dtype` and `device`.
void ReadDataPtr(nb::handle object, rt::TensorView& view);

// Refuses a tensor whose memory does not hold its values. `table` may be null.
void ReadTorch(nb::handle tensor, const dlpack::ExchangeTable* table, rt::TensorView& view);

Access ReadNumpy(nb::handle array, rt::TensorView& view);

}  // namespace infini::python
