#pragma once

#include "infini/export.h"

namespace infini::rt {

// Threads of the caller's framework. They spin between its operations, so they hold the cores
// that our own workers would need, and do our work sooner than those could.
struct LentThreads {
  // The caller's included.
  int (*count)();
  // Calls `work(data)` on each of them, and returns when all have.
  void (*run)(void (*work)(void*), void* data);
};

// What this thread's CPU operators may use; usually null.
INFINI_EXPORT const LentThreads*& CurrentLentThreads();

}  // namespace infini::rt
