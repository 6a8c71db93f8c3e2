#pragma once

#include "infini/export.h"

namespace infini::rt {

using InterruptCheck = void (*)();

// What this thread calls a few times a second while it waits for other ranks; usually null. By
// throwing, it ends the wait.
INFINI_EXPORT InterruptCheck& CurrentInterruptCheck();

inline void CheckForInterrupt() {
  if (const InterruptCheck check = CurrentInterruptCheck()) check();
}

}  // namespace infini::rt
