#include "backends/cpu/thread_pool.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "backends/cpu/waiting.h"
#include "infini/rt/threads.h"
#include "runtime/fork_count.h"
#include "runtime/lent_threads.h"
#include "runtime/thread_share.h"

namespace infini::cpu {
namespace {

using ChunkFunction = void (*)(const void*, std::int64_t);

// How a thread rounds, and whether it flushes subnormal numbers.
#ifdef __x86_64__
std::uint64_t FloatMode() { return __builtin_ia32_stmxcsr() & ~0x3fU; }
void SetFloatMode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned int>(mode)); }
#else
std::uint64_t FloatMode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void SetFloatMode(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

// One loop at a time, whose chunks any thread may claim.
class Loop {
 public:
  void Start(std::int64_t count, ChunkFunction run, const void* body) {
    run_ = run;
    body_ = body;
    chunks_ = count;
    float_mode_ = FloatMode();
    failed_.store(false, std::memory_order_relaxed);
    unfinished_.store(count, std::memory_order_relaxed);
    unclaimed_.store(count);
  }

  bool HasUnclaimed() const { return unclaimed_.load() > 0; }

  // A loop cannot end while a chunk of it is held, so its description is read only after a claim.
  void RunUnclaimed() {
    const std::uint64_t own_mode = FloatMode();
    std::int64_t done = 0;
    for (std::int64_t ticket = 0; (ticket = unclaimed_.fetch_sub(1)) > 0; ++done) {
      // A result must not depend on which thread claimed its chunk.
      if (done == 0 && float_mode_ != own_mode) SetFloatMode(float_mode_);
      try {
        run_(body_, chunks_ - ticket);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
    }
    if (done > 0 && float_mode_ != own_mode) SetFloatMode(own_mode);
    if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.Notify();
  }

  void Finish() {
    finished_.Await([&] { return unfinished_.load() == 0; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  alignas(64) std::atomic<std::int64_t> unclaimed_{0};
  ChunkFunction run_ = nullptr;
  const void* body_ = nullptr;
  std::int64_t chunks_ = 0;
  std::uint64_t float_mode_ = 0;

  alignas(64) std::atomic<std::int64_t> unfinished_{0};
  Signal finished_;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
};

void RunOn(const rt::LentThreads& threads, std::int64_t count, ChunkFunction run,
           const void* body) {
  Loop loop;
  loop.Start(count, run, body);
  threads.run([](void* shared) { static_cast<Loop*>(shared)->RunUnclaimed(); }, &loop);
  loop.Finish();
}

class Workers {
 public:
  explicit Workers(int count) : count_(count) {
    // Signals are the application's: its own threads should get them.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      for (int i = 0; i < count; ++i) threads_.emplace_back([this] { Serve(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    stopping_.store(true);
    posted_.Notify();
    for (std::thread& thread : threads_) thread.join();
  }

  int count() const { return count_; }

  void Run(std::int64_t count, ChunkFunction run, const void* body) {
    loop_.Start(count, run, body);
    posted_.Notify();
    loop_.RunUnclaimed();
    loop_.Finish();
  }

 private:
  void Serve() {
    pthread_setname_np(pthread_self(), "infini-worker");
    while (!stopping_.load()) {
      loop_.RunUnclaimed();
      posted_.Await([&] { return loop_.HasUnclaimed() || stopping_.load(); });
    }
  }

  Loop loop_;
  std::atomic<bool> stopping_{false};
  Signal posted_;
  int count_;
  std::vector<std::thread> threads_;
};

}  // namespace

// A share of the process's threads. Its workers start on first use, and follow the thread count.
class Team {
 public:
  explicit Team(const rt::ThreadShare& share) : share_{share.first, share.count, share.total} {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { StopWorkers(); }

  int size() const { return share_.Of(rt::num_threads()); }

  // False if it has no workers to offer just now.
  bool TryRun(std::int64_t count, ChunkFunction run, const void* body) {
    const int helpers = size() - 1;
    const int forks = ForkCount();
    if (helpers == 0 || busy_since_.exchange(forks) == forks) return false;
    const std::unique_ptr<Team, void (*)(Team*)> release(
        this, [](Team* team) { team->busy_since_.store(kIdle, std::memory_order_release); });
    if (const rt::LentThreads* lent = rt::CurrentLentThreads(); lent && lent->count() == size()) {
      RunOn(*lent, count, run, body);
      return true;
    }
    if (workers_ == nullptr || started_at_ != forks || workers_->count() != helpers) {
      StopWorkers();
      workers_ = new Workers(helpers);
      started_at_ = forks;
    }
    workers_->Run(count, run, body);
    return true;
  }

 private:
  static constexpr int kIdle = -1;

  void StopWorkers() {
    const Workers* workers = std::exchange(workers_, nullptr);
    if (started_at_ == ForkCount()) delete workers;
  }

  rt::ThreadShare share_;
  // Holds the fork count, so that a child does not wait for a loop of its parent's.
  std::atomic<int> busy_since_{kIdle};
  Workers* workers_ = nullptr;
  int started_at_ = 0;
};

namespace {

thread_local std::weak_ptr<Team> adopted_team;

std::shared_ptr<Team> CurrentTeam() {
  if (rt::ThreadShare* share = rt::CurrentThreadShare()) {
    if (!share->workers) share->workers = std::make_shared<Team>(*share);
    return std::static_pointer_cast<Team>(share->workers);
  }
  // Never destroyed: other threads may still be in a loop while the process exits.
  static Team* const whole = new Team({});
  std::shared_ptr<Team> team = adopted_team.lock();
  return team ? team : std::shared_ptr<Team>(team, whole);
}

}  // namespace

int ThreadCount() { return CurrentTeam()->size(); }

void RunChunks(std::int64_t count, ChunkFunction run, const void* body) {
  if (count > 1 && CurrentTeam()->TryRun(count, run, body)) return;
  for (std::int64_t chunk = 0; chunk < count; ++chunk) run(body, chunk);
}

RankThreads::RankThreads(int rank, int ranks)
    : team_(std::make_shared<Team>(rt::ThreadShare{rank, 1, ranks})) {}

void RankThreads::Adopt() const {
  if (adopted_team.owner_before(team_) || team_.owner_before(adopted_team)) adopted_team = team_;
}

}  // namespace infini::cpu
