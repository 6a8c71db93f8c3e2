#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace infini::python {

// Lets other Python threads run for a scope.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Before 3.14, an exiting interpreter ends a daemon thread by unwinding it from here, which
      // would abort the process. Later versions park the thread, as this does.
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace infini::python
