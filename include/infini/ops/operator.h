#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "infini/export.h"
#include "infini/ops/types.h"

namespace infini::ops::detail {

INFINI_EXPORT std::vector<std::size_t> ActiveSlots(std::string_view name, Device::Type type);

// What every operator's class has. An instance is a plan: arguments that were checked, and a slot.
template <typename Op>
class Operator {
 public:
  // Ascending; empty for a platform that is absent.
  static std::vector<std::size_t> active_implementation_indices(Device::Type type) {
    return ActiveSlots(Op::kName, type);
  }

  // Kernels keep nothing between calls, so there is nothing to discard.
  static void clear_cache() {}

  // A workspace is never required: temporaries that do not fit in it come from the runtime.
  std::size_t workspace_size_in_bytes() const { return 0; }

 private:
  friend Op;

  explicit Operator(const Config& config) : config_(config) {}

  Config config_;
};

// Allocates the output that `description` gives the shape, dtype and device of.
template <typename Owner>
auto AllocateLike(const Tensor& description) {
  const Tensor::Shape& shape = description.shape();
  return Owner::Empty(typename Owner::Shape(shape.begin(), shape.end()), description.dtype(),
                      description.device());
}

}  // namespace infini::ops::detail
