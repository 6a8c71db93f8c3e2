#pragma once

#include "infini/export.h"

namespace infini {

// Grows in the child of each `fork`. Threads do not survive one, so what was started under an
// earlier count is abandoned.
INFINI_EXPORT int ForkCount() noexcept;

}  // namespace infini
