// What can be refused before a model's weights have been fetched.
#pragma once

#include <cstddef>

#include "llm/device.h"
#include "llm/formats.h"

namespace infini::llm {

// Throws if no checkpoint of that many weights could be loaded, whichever dtype it is stored in.
// In a job, this process holds one of the ranks, and checks alone.
void CheckLoadable(std::size_t weights, Device device, std::size_t ranks, bool in_job,
                   const WantedFormats& wanted);

}  // namespace infini::llm
