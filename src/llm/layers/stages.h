// How a pipeline's stages share out a model's layers.
#pragma once

#include <cstddef>
#include <vector>

#include "llm/device/range.h"
#include "llm/layers/specs.h"

namespace infini::llm {

// Each stage's branches, so that the slowest is as quick as can be. It throws if the model cannot
// have that many.
std::vector<Range> CutIntoStages(const StackSpec& spec, std::size_t stages);

}  // namespace infini::llm
