#pragma once

#include <cnnl.h>

#include "runtime/launch.h"

namespace infini::cambricon {

// A CNNL handle of a call's device, set to its queue. A handle is not for two threads at once, so
// each call borrows an idle one. A device has as many as it ever had calls at once.
class BorrowedHandle {
 public:
  explicit BorrowedHandle(const rt::Launch& launch);
  BorrowedHandle(const BorrowedHandle&) = delete;
  BorrowedHandle& operator=(const BorrowedHandle&) = delete;
  ~BorrowedHandle();

  cnnlHandle_t get() const { return handle_; }

 private:
  void Return() noexcept;

  int device_;
  cnnlHandle_t handle_;
};

}  // namespace infini::cambricon
