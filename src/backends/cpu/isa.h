// Which instruction set the kernels use. Each name has its own library of kernels.
#pragma once

#include <string_view>
#include <vector>

#include "infini/export.h"

namespace infini::cpu {

// Those that were built and that this processor can run, oldest first.
std::vector<std::string_view> SupportedIsas();

// The fastest of them, unless INFINI_CPU_ISA names another.
std::string_view ChooseIsa();

INFINI_EXPORT bool ProcessorIsAmd();
INFINI_EXPORT bool ProcessorIsZen4();

}  // namespace infini::cpu
