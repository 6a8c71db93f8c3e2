// Runs a grid. A thread gets a stack of its own only by blocking: until then the next one reuses
// it.
//
// To expose a missing barrier, each warp runs as far as it can before another starts, and the order
// of threads is reversed at every barrier and for every block. Blocks run from last to first.
#include "block.h"

#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <mutex>
#include <stdexcept>
#include <string>

#include "pages.h"

namespace standin::gpu {

Position position;
Description* asked_description;
Block block;

Invocation::~Invocation() = default;

namespace {

struct Warp {
  LaneSet present;
  LaneSet waiting;
};

struct Scheduler {
  const Invocation* invocation;
  Context host;
  int size, started, finished, stacks;
  bool backwards;
  int barrier_line, at_barrier, votes, tally;
  int ready_count;
  std::array<Thread*, kMostThreads> ready;
  std::array<Thread, kMostThreads> threads;
  std::array<void*, kMostThreads> operands;
  // By the rank of the first lane, over 32.
  std::array<Warp, kMostThreads / 32> warps;
  std::array<char, 400> failure;
};

Scheduler scheduler;
std::mutex one_kernel;
thread_local bool is_in_kernel = false;

void Enter(Thread& thread) {
  block.running = &thread;
  position.thread = thread.index;
}

void RunNewThreads();

[[noreturn]] void FailStuck() {
  const int in_warps = scheduler.size - scheduler.finished - scheduler.at_barrier;
  Fail("divergent %s: of %d threads, %d wait at a barrier, %d for their warp, and %d have ended",
       in_warps > 0 ? "warp operation" : "barrier", scheduler.size, scheduler.at_barrier, in_warps,
       scheduler.finished);
}

// Saves the caller in `from`, and goes on with any thread that can run.
void Yield(Context& from) {
  if (scheduler.ready_count > 0) {
    Thread& next = *scheduler.ready[--scheduler.ready_count];
    Enter(next);
    if (&next.context != &from) SwitchContext(&from, &next.context);
  } else if (scheduler.started < scheduler.size) {
    static Context fresh;
    PrepareContext(fresh, scheduler.stacks++, RunNewThreads);
    SwitchContext(&from, &fresh);
  } else if (scheduler.finished == scheduler.size) {
    SwitchContext(&from, &scheduler.host);
  } else {
    FailStuck();
  }
}

void RunNewThreads() {
  do {
    const int turn = scheduler.started++;
    Enter(scheduler.threads[scheduler.backwards ? scheduler.size - 1 - turn : turn]);
    scheduler.invocation->Run();
    DropCopies();
    ++scheduler.finished;
  } while (scheduler.ready_count == 0 && scheduler.started < scheduler.size);
  Yield(block.running->context);
}

void LayOutThreads(const Launch& launch) {
  const auto [x, y, z] = launch.block;
  block.warp_size = launch.model.warp_size;
  block.mma_instructions = 0;
  scheduler.size = static_cast<int>(x * y * z);
  scheduler.warps = {};
  scheduler.failure[0] = 0;
  scheduler.at_barrier = scheduler.votes = scheduler.ready_count = 0;
  for (int rank = 0; rank < scheduler.size; ++rank) {
    Thread& thread = scheduler.threads[rank];
    thread.rank = rank;
    thread.index = {rank % x, rank / x % y, rank / x / y};
    Enter(thread);
    DropCopies();
    scheduler.warps[(rank - Lane()) / 32].present |= LaneSet{1} << Lane();
  }
}

// Turns the signals that a kernel raises into its failure, and passes on those of other threads.
class Traps {
 public:
  Traps() {
    struct sigaction action = {};
    action.sa_sigaction = Handle;
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK;
    for (const int signal : kSignals) sigaction(signal, &action, &previous[signal]);
    is_in_kernel = true;
  }
  Traps(const Traps&) = delete;
  Traps& operator=(const Traps&) = delete;
  ~Traps() {
    is_in_kernel = false;
    for (const int signal : kSignals) sigaction(signal, &previous[signal], nullptr);
  }

 private:
  static void Handle(int signal, siginfo_t* info, void* /*context*/) {
    if (signal == SIGSEGV && OpenOnFault(info->si_addr)) return;
    if (!is_in_kernel) {
      sigaction(signal, &previous[signal], nullptr);
      return;
    }
    if (signal == SIGSEGV) Fail("access to %p, which is outside any allocation", info->si_addr);
    Dl_info code = {};
    dladdr(info->si_addr, &code);
    Fail("%s, at %s+%#tx",
         signal == SIGFPE ? "integer division by zero"
                          : "misaligned access, index outside an array, or trap",
         code.dli_fname, static_cast<char*>(info->si_addr) - static_cast<char*>(code.dli_fbase));
  }

  static constexpr std::array kSignals = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
  static inline std::array<struct sigaction, NSIG> previous;
};

std::string Text(const Index& index) {
  return std::string("(") + std::to_string(index.x) + ", " + std::to_string(index.y) + ", " +
         std::to_string(index.z) + ")";
}

}  // namespace

void Fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(scheduler.failure.data(), scheduler.failure.size(), format, arguments);
  va_end(arguments);
  SwitchContext(&block.running->context, &scheduler.host);
  __builtin_unreachable();
}

int Barrier(int line, bool vote) {
  if (scheduler.at_barrier > 0 && line != scheduler.barrier_line) {
    Fail("divergent barrier: threads wait on lines %d and %d", scheduler.barrier_line, line);
  }
  scheduler.barrier_line = line;
  scheduler.votes += vote ? 1 : 0;
  if (++scheduler.at_barrier == scheduler.size) {
    scheduler.tally = scheduler.votes;
    scheduler.at_barrier = scheduler.votes = 0;
    scheduler.backwards = !scheduler.backwards;
    scheduler.ready_count = scheduler.size;
    for (int rank = 0; rank < scheduler.size; ++rank) {
      const int place = scheduler.backwards ? rank : scheduler.size - 1 - rank;
      scheduler.ready[place] = &scheduler.threads[rank];
    }
  }
  Yield(block.running->context);
  return scheduler.tally;
}

void MeetInWarp(LaneSet lanes, WarpOperation operation, void* operand) {
  Thread& self = *block.running;
  const int lane = Lane();
  const int first = self.rank - lane;
  Warp& warp = scheduler.warps[first / 32];
  const LaneSet own = LaneSet{1} << lane;
  if ((lanes & own) == 0) Fail("lane %d is not in its own mask", lane);
  lanes &= warp.present;
  self.operation = operation;
  self.partners = lanes;
  scheduler.operands[self.rank] = operand;
  warp.waiting |= own;
  if ((warp.waiting & lanes) == lanes) {
    bool agreed = true;
    Thread** woken = scheduler.ready.data() + scheduler.ready_count;
    Thread** end = woken;
    ForEachLane(lanes, [&](int other) {
      Thread& partner = scheduler.threads[first + other];
      agreed &= partner.operation == operation && partner.partners == lanes;
      *end++ = &partner;
    });
    if (agreed) {
      operation(&scheduler.operands[first], lanes);
      warp.waiting &= ~lanes;
      if (!scheduler.backwards) std::reverse(woken, end);
      scheduler.ready_count += static_cast<int>(end - woken);
    }
  }
  Yield(self.context);
}

Description Describe(const Invocation& invocation) {
  const std::scoped_lock lock(one_kernel);
  Description description = {};
  asked_description = &description;
  invocation.Run();
  asked_description = nullptr;
  return description;
}

void RunGrid(const Launch& launch, const Invocation& invocation, std::size_t shared_limit) {
  const char* signature = Describe(invocation).signature;
  const std::scoped_lock lock(one_kernel);
  const DeviceAccess access;
  const Traps traps;
  scheduler.invocation = &invocation;
  position.grid_size = launch.grid;
  position.block_size = launch.block;
  LayOutThreads(launch);
  const auto [x, y, z] = launch.grid;
  for (std::uint64_t rank = std::uint64_t{x} * y * z; rank-- > 0;) {
    position.block = {static_cast<unsigned>(rank % x), static_cast<unsigned>(rank / x % y),
                      static_cast<unsigned>(rank / x / y)};
    scheduler.backwards = ++position.block_serial % 2 == 0;
    scheduler.started = scheduler.finished = scheduler.stacks = 0;
    ResetSharedMemory(launch.shared_bytes, shared_limit);
    Yield(scheduler.host);
    if (scheduler.failure[0] != 0) {
      throw std::runtime_error(std::string(signature) + ", block " + Text(position.block) +
                               ", thread " + Text(position.thread) + ": " +
                               scheduler.failure.data());
    }
  }
  if (block.mma_instructions > 0) Count("mma instructions", block.mma_instructions);
}

}  // namespace standin::gpu
