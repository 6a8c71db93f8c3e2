#include "python/torch_threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>

#include "runtime/fork_count.h"
#include "runtime/lent_threads.h"

namespace infini::python {
namespace {

// GNU's entry point, which the other OpenMP runtimes also have.
void (*parallel)(void (*work)(void*), void* data, unsigned int threads, unsigned int flags);
int (*pause_threads)(int kind);
int forks_at_start = 0;
rt::LentThreads threads = {nullptr,
                           [](void (*work)(void*), void* data) { parallel(work, data, 0, 0); }};

// Catches a fork from before this library was loaded: PF_FORKNOEXEC, in field 9 of
// proc_pid_stat(5).
bool IsForkedChild() {
  constexpr unsigned int kForkedWithoutExec = 0x40;
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) fields >> skipped;
  unsigned int flags = 0;
  return !(fields >> flags) || (flags & kForkedWithoutExec) != 0;
}

bool IsMainThread() { return gettid() == getpid(); }

// A forked child would wait for ever for the threads that we started, in PyTorch's operations too.
void StopThreadsBeforeFork() {
  constexpr int kSoftPause = 1;
  if (IsMainThread() && ForkCount() == forks_at_start) pause_threads(kSoftPause);
}

// Only the runtime that PyTorch has loaded is used, so none is ever added.
bool FindOpenMp() {
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(torch, name));
    return function != nullptr;
  };
  forks_at_start = ForkCount();
  return torch != nullptr && find(parallel, "GOMP_parallel") &&
         find(threads.count, "omp_get_max_threads") &&
         find(pause_threads, "omp_pause_resource_all") &&
         pthread_atfork(StopThreadsBeforeFork, nullptr, nullptr) == 0;
}

}  // namespace

TorchThreadsLoan::TorchThreadsLoan() {
  static const bool usable = !IsForkedChild() && FindOpenMp();
  // OpenMP would start a further set of threads for each other caller.
  thread_local const bool is_main = IsMainThread();
  if (usable && is_main && ForkCount() == forks_at_start) rt::CurrentLentThreads() = &threads;
}

TorchThreadsLoan::~TorchThreadsLoan() { rt::CurrentLentThreads() = nullptr; }

}  // namespace infini::python
