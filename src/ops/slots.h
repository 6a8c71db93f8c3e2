// Which kernels a platform has for each operator, and the choice among them.
#pragma once

#include "infini/ops/types.h"
#include "ops/schema.h"
#include "runtime/backend.h"

namespace infini::ops::detail {

// The private operators that compositions call. Their ids follow those of `Schemas()`.
std::span<const Schema> PrimitiveSchemas();

// Public or private.
const Schema& SchemaNamed(std::string_view name);

// The kernel in the slot that `config` names, else the lowest that accepts the call.
const rt::Kernel& PickKernel(const Schema& schema, const void* args, const rt::Launch& launch,
                             const Config& config);

// What runs after `declined`, which was picked, has given up for `reason`.
const rt::Kernel& PickNextKernel(const Schema& schema, const void* args, const rt::Launch& launch,
                                 const Config& config, const rt::Kernel& declined,
                                 std::string_view reason);

}  // namespace infini::ops::detail
