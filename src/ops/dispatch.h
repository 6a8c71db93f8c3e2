// The one path of every call: check, pick a slot, launch.
#pragma once

#include <cstddef>

#include "infini/ops/types.h"
#include "ops/schema.h"
#include "runtime/fail.h"

namespace infini::ops::detail {

inline constexpr std::size_t kSlotCount = 32;

// `args` is the schema's argument struct, which the call may change. Errors start with the
// operator's name.
INFINI_EXPORT void Invoke(const Schema& schema, void* args, const Handle& handle,
                          const Config& config, Mode mode);

// Runs `body`, and puts the operator's name ahead of the message of an error from it.
template <typename Body>
auto InNameOf(const Schema& schema, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    Fail(error.kind(), schema.name, ": ", error.what());
  }
}

}  // namespace infini::ops::detail
