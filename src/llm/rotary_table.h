#pragma once

#include <cstddef>
#include <vector>

#include "llm/device.h"

namespace infini::llm {

// Fills `memory` with the f32 cosines and sines of the first `positions` positions.
Tensor MakeRotaryTable(const std::vector<float>& frequencies, std::size_t positions,
                       const Queue& queue, Buffer& memory);

}  // namespace infini::llm
