#include "backends/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <stdexcept>

#include "support.h"

namespace infini::test {
namespace {

bool AllOnce(const std::vector<std::atomic<int>>& visits) {
  return std::ranges::all_of(visits, [](const auto& count) { return count == 1; });
}

bool RunsEachChunkOnce(std::int64_t count) {
  std::vector<std::atomic<int>> visits(count);
  cpu::ParallelChunks(count, [&](std::int64_t chunk) { ++visits.at(chunk); });
  return AllOnce(visits);
}

// Each chunk waits for all the others, which takes as many threads as chunks.
bool RunsAtOnce(int count) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(90);
  std::atomic<int> started = 0;
  std::atomic<bool> met = true;
  cpu::ParallelChunks(count, [&](std::int64_t /*chunk*/) {
    for (++started; started < count && met; std::this_thread::yield()) {
      if (std::chrono::steady_clock::now() > deadline) met = false;
    }
  });
  return met;
}

TEST(ThreadPool, RunsEveryChunkOnce) {
  const ScopedThreadCount threads(4);
  for (int count = 0; count < 200; ++count) EXPECT_TRUE(RunsEachChunkOnce(count)) << count;
}

TEST(ThreadPool, RangesCoverEveryItemOnce) {
  const ScopedThreadCount threads(3);
  for (const std::int64_t count : {0, 1, 2, 23, 25, 40'001}) {
    for (const std::int64_t cost : {0, 1, 5000, 1 << 30}) {
      std::vector<std::atomic<int>> visits(count);
      cpu::ParallelFor(count, cost, [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t item = begin; item < end; ++item) ++visits.at(item);
      });
      EXPECT_TRUE(AllOnce(visits)) << count << " items of cost " << cost;
    }
  }
}

TEST(ThreadPool, FollowsTheThreadCount) {
  for (const int count : {2, 5, 1, 3}) {
    const ScopedThreadCount threads(count);
    EXPECT_EQ(cpu::ThreadCount(), count);
    EXPECT_TRUE(RunsAtOnce(count));
  }
  EXPECT_TRUE(Refuses("from 1 to 1024, but is 0", [] { rt::set_num_threads(0); }));
  EXPECT_TRUE(Refuses("but is 1025", [] { rt::set_num_threads(1025); }));
}

TEST(ThreadPool, WakesWorkersThatFellAsleep) {
  const ScopedThreadCount threads(3);
  EXPECT_TRUE(RunsAtOnce(3));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_TRUE(RunsAtOnce(3));
}

TEST(ThreadPool, HandsAnExceptionToTheCallerAndCarriesOn) {
  const ScopedThreadCount threads(4);
  const auto fail_some = [](std::int64_t chunk) {
    if (chunk % 7 == 3) throw std::domain_error("chunk failed");
  };
  for (int attempt = 0; attempt < 20; ++attempt) {
    EXPECT_THROW(cpu::ParallelChunks(64, fail_some), std::domain_error);
    EXPECT_TRUE(RunsEachChunkOnce(64));
  }
  EXPECT_TRUE(RunsAtOnce(4));
}

TEST(ThreadPool, ServesNestedLoops) {
  const ScopedThreadCount threads(3);
  cpu::ParallelChunks(8, [](std::int64_t /*chunk*/) { EXPECT_TRUE(RunsEachChunkOnce(9)); });
}

TEST(ThreadPool, ServesConcurrentCallersWhileItIsResized) {
  const ScopedThreadCount threads(3);
  OnThreads(4, [](int caller) {
    for (int step = 0; step < 100; ++step) {
      if (caller == 0 && step % 10 == 0) rt::set_num_threads(1 + step % 3);
      EXPECT_TRUE(RunsEachChunkOnce(33));
    }
  });
}

TEST(ThreadPool, AForkedChildGetsWorkersOfItsOwn) {
  const ScopedThreadCount threads(3);
  EXPECT_TRUE(RunsAtOnce(3));
  EXPECT_TRUE(HoldsAfterFork([] { return RunsAtOnce(3); }));
  EXPECT_TRUE(RunsAtOnce(3));
}

TEST(ThreadPool, AForkDuringAnotherThreadsLoopGetsWorkersToo) {
  const ScopedThreadCount threads(2);
  std::atomic<bool> looping = false;
  std::atomic<bool> forked = false;
  const std::jthread other([&] {
    cpu::ParallelChunks(2, [&](std::int64_t /*chunk*/) {
      for (looping = true; !forked;) std::this_thread::yield();
    });
  });
  while (!looping) std::this_thread::yield();
  EXPECT_TRUE(HoldsAfterFork([] { return RunsAtOnce(2); }));
  forked = true;
}

TEST(ThreadPool, RanksGetSharesThatAddUpAndAtLeastOneThread) {
  for (const auto& shares : {std::vector{7, 3, 2, 2}, std::vector{2, 1, 1, 1}}) {
    const int total = shares[0];
    const ScopedThreadCount threads(total);
    OnThreads(3, [&](int rank) {
      std::optional<cpu::RankThreads> share;
      share.emplace(rank, 3).Adopt();
      EXPECT_EQ(cpu::ThreadCount(), shares[1 + rank]);
      EXPECT_TRUE(RunsAtOnce(shares[1 + rank]));
      share.reset();
      EXPECT_EQ(cpu::ThreadCount(), total);
    });
  }
}

}  // namespace
}  // namespace infini::test
