// Writing what another rank is about to read.
#pragma once

#include <cstddef>

namespace infini::cpu {

// Overwriting lines that a reader holds behind another last-level cache takes over three times as
// long as going through memory, but is the quicker way behind the same one. Threads move, and a
// virtual machine hides where to, so this times both ways as it goes.
void CopyForReader(std::byte* to, const std::byte* from, std::size_t size);

}  // namespace infini::cpu
