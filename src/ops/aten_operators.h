// The generated operators as schemas like any other's, made on first use.
#pragma once

#include <span>
#include <string_view>

#include "ops/aten_table.h"

namespace infini::ops::detail {

// Sorted by name; none if the ATen backend is absent or disabled.
INFINI_EXPORT std::span<const AtenOperator> AtenOperators();

// It has no fields: each of its overloads has a schema of its own.
INFINI_EXPORT const Schema& AtenSchemaNamed(std::string_view name);

// The one kernel of all generated operators. Throws if the platform or `config` rules it out.
const rt::Kernel& PickAtenKernel(Device::Type type, const Config& config);

}  // namespace infini::ops::detail
