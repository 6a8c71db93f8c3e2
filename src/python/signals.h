#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace infini::python {

// Runs Python's signal handlers from code that has released the GIL, and throws what they raise.
inline void RaiseOnSignal() {
  // Only the main thread handles signals, and only it is sure to get the GIL back.
  if (gettid() != getpid()) return;
  const nanobind::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
}

}  // namespace infini::python
