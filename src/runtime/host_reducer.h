// The CPU backend's reduction loop, lent to other transports so that all give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "infini/export.h"
#include "infini/rt/data_type.h"

namespace infini::ccl {
enum class Reduction : std::uint8_t;
}

namespace infini::rt {

// Combines the first `size` bytes of the inputs, in their order.
using HostReducer = void (*)(DataType dtype, ccl::Reduction reduction,
                             std::span<const void* const> inputs, void* output, std::size_t size);

INFINI_EXPORT void SetHostReducer(HostReducer reducer) noexcept;

// Loads the CPU backend if need be.
INFINI_EXPORT HostReducer GetHostReducer();

}  // namespace infini::rt
