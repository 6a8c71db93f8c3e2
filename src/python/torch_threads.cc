#include "python/torch_threads.h"

#include <dlfcn.h>

#include <fstream>
#include <sstream>
#include <string>

#include "runtime/fork_count.h"
#include "runtime/lent_threads.h"

namespace infini::python {
namespace {

// GNU's entry point, which the other OpenMP runtimes also have.
void (*parallel)(void (*work)(void*), void* data, unsigned int threads, unsigned int flags);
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

// Only the runtime that PyTorch has loaded is used, so none is ever added.
bool FindOpenMp() {
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (torch == nullptr) return false;
  parallel = reinterpret_cast<decltype(parallel)>(dlsym(torch, "GOMP_parallel"));
  threads.count = reinterpret_cast<decltype(threads.count)>(dlsym(torch, "omp_get_max_threads"));
  return parallel != nullptr && threads.count != nullptr;
}

}  // namespace

TorchThreadsLoan::TorchThreadsLoan() {
  // In a forked child, OpenMP waits for ever for its parent's threads.
  static const int forks = ForkCount();
  static const bool usable = !IsForkedChild() && FindOpenMp();
  if (usable && ForkCount() == forks) rt::CurrentLentThreads() = &threads;
}

TorchThreadsLoan::~TorchThreadsLoan() { rt::CurrentLentThreads() = nullptr; }

}  // namespace infini::python
