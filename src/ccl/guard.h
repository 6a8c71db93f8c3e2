// No exception crosses the C boundary.
#pragma once

#include "infiniccl/comm.h"

namespace infini::ccl {

// Turns the exception being handled into a code and a message.
infinicclResult_t Report(const char* function, infinicclComm_t comm) noexcept;

template <typename Body>
infinicclResult_t Guard(const char* function, infinicclComm_t comm, const Body& body) noexcept {
  try {
    body();
    return infinicclSuccess;
  } catch (...) {
    return Report(function, comm);
  }
}

}  // namespace infini::ccl
