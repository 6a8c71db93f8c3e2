// Which Python types are tensors, and how each is read.
#pragma once

#include <cstdint>

#include "python/dlpack.h"
#include "python/errors.h"

namespace infini::python {

struct TensorType {
  enum class Family : std::uint8_t {
    kOurs,
    kNumpy,
    kTorch,
    // A subclass with its own `__torch_dispatch__`, such as FakeTensor or DTensor: its memory, if
    // it has any, need not hold its values.
    kTorchWrapper,
    // Each instance is asked for `data_ptr`, then for `__dlpack__`.
    kOther,
  };

  Family family = Family::kOther;
  // May be null.
  const dlpack::ExchangeTable* table = nullptr;
};

// Cached: a call on usual tensors looks up no attribute.
TensorType TensorTypeOf(nb::handle object);

// Whether the object offers any of the protocols; reading it may still fail.
bool IsTensor(nb::handle object);

}  // namespace infini::python
