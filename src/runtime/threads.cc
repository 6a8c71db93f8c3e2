#include "infini/rt/threads.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "runtime/cpu_quota.h"
#include "runtime/environment.h"
#include "runtime/fail.h"
#include "runtime/interrupts.h"
#include "runtime/lent_threads.h"
#include "runtime/thread_share.h"

namespace infini::rt {
namespace {

constexpr int kMaxThreads = 1024;

// 0 until first asked for.
std::atomic<int> thread_count{0};

int CoresAllowedTo(pid_t process) {
  cpu_set_t allowed;
  if (sched_getaffinity(process, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
}

// The processes that torchrun, Open MPI or MPICH started on this host.
int LocalProcessCount() {
  for (const char* name : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    if (const auto count = ParseNumber<int>(EnvironmentText(name))) return std::max(*count, 1);
  }
  return 1;
}

int ShareOfCores() {
  const int own = CoresAllowedTo(0);
  const int processes = LocalProcessCount();
  // A launcher that bound each process to cores has shared them out already.
  const int whole_job = processes > 1 ? std::max(own, CoresAllowedTo(getppid())) : own;
  const int usable = std::min(whole_job, CgroupCpuQuota().value_or(whole_job));
  return std::clamp(std::min(own, usable / processes), 1, kMaxThreads);
}

int InitialThreadCount() {
  const std::string_view text = EnvironmentText("INFINI_NUM_THREADS");
  if (text.empty()) return ShareOfCores();
  const int count = ParseNumber<int>(text).value_or(0);
  if (count < 1 || count > kMaxThreads) {
    FailValue("INFINI_NUM_THREADS must be from 1 to ", kMaxThreads, ", but is '", text, "'");
  }
  return count;
}

}  // namespace

const LentThreads*& CurrentLentThreads() {
  thread_local const LentThreads* lent = nullptr;
  return lent;
}

ThreadShare*& CurrentThreadShare() {
  thread_local ThreadShare* share = nullptr;
  return share;
}

InterruptCheck& CurrentInterruptCheck() {
  thread_local InterruptCheck check = nullptr;
  return check;
}

int num_threads() {
  int count = thread_count.load(std::memory_order_relaxed);
  if (count != 0) return count;
  const int initial = InitialThreadCount();
  return thread_count.compare_exchange_strong(count, initial) ? initial : count;
}

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    FailValue("the thread count must be from 1 to ", kMaxThreads, ", but is ", count);
  }
  thread_count.store(count, std::memory_order_relaxed);
}

}  // namespace infini::rt
