// What the bindings of `infini.ccl` share.
#pragma once

#include "infini/rt/device.h"
#include "infiniccl/comm.h"
#include "python/errors.h"
#include "python/gil.h"
#include "runtime/interrupts.h"

namespace infini::python {

struct Communicator {
  Communicator(int rank, int size, rt::Device device) : rank(rank), size(size), device(device) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  // Null before it has joined, and once it is released.
  infinicclComm_t handle = nullptr;
  int rank;
  int size;
  rt::Device device;
  // See `ccl::Call::concurrent`.
  bool concurrent = false;
};

// A scope that may wait for other ranks: other Python threads run, and so do signal handlers.
class InterruptibleWait {
 public:
  InterruptibleWait();
  InterruptibleWait(const InterruptibleWait&) = delete;
  InterruptibleWait& operator=(const InterruptibleWait&) = delete;
  ~InterruptibleWait() { rt::CurrentInterruptCheck() = previous_; }

 private:
  rt::InterruptCheck previous_;
  ReleasedGil released_;
};

// Whether this thread is inside `with group():`.
bool IsGroupOpen();

// Keeps an object alive until the open group has run.
void KeepForGroup(nb::handle object);

void BindGroup(nb::module_& module);
void BindCalls(nb::class_<Communicator>& type);

}  // namespace infini::python
