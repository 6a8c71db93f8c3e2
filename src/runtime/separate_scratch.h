#pragma once

#include "runtime/environment.h"

namespace infini::rt {

// Whether each piece of scratch memory is an allocation of its own, of exactly its size, so that a
// memory checker sees an overrun.
inline bool SeparatesScratch() { return EnvironmentText("INFINI_SEPARATE_SCRATCH") == "1"; }

}  // namespace infini::rt
