// What an `infinicclComm_t` stands for. Handles are numbers that are never used twice, so a
// released one is an error rather than a crash.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "ccl/transport.h"
#include "infini/rt/device.h"
#include "infiniccl/comm.h"

namespace infini::ccl {

struct Communicator {
  int rank = 0;
  int ranks = 0;
  rt::Device device;
  Transport* transport = nullptr;
  std::unique_ptr<Endpoint> endpoint;
  // Calls in progress: how many concurrent ones, or -1 for one of the usual kind.
  std::atomic<int> calls{0};
};

infinicclComm_t Register(std::shared_ptr<Communicator> communicator);

// Both throw unless the handle is a live one of this process. A call in progress keeps its
// communicator alive.
std::shared_ptr<Communicator> Find(infinicclComm_t handle);
std::shared_ptr<Communicator> Unregister(infinicclComm_t handle);

// The message is kept for this thread, and for the handle if that is live.
void SetLastError(infinicclComm_t handle, const std::string& message);
std::string LastError(infinicclComm_t handle);

}  // namespace infini::ccl
