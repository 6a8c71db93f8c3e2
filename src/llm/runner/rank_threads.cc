#include "llm/runner/rank_threads.h"

#include <pthread.h>

#include <chrono>
#include <utility>

namespace infini::llm {

RankThreads::RankThreads(std::size_t count) {
  try {
    for (std::size_t index = 0; index < count; ++index) {
      threads_.emplace_back([this, index] { Serve(index); });
    }
  } catch (...) {
    Stop();
    throw;
  }
}

void RankThreads::Post(Job job, Job on_failure) {
  const std::scoped_lock lock(mutex_);
  rounds_.push_back({std::move(job), std::move(on_failure), threads_.size()});
  ++count_;
  posted_.notify_all();
}

void RankThreads::Wait() {
  std::unique_lock lock(mutex_);
  finished_.wait(lock, [&] { return rounds_.empty(); });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void RankThreads::RunHere(const Job& job, const Job& on_failure) {
  try {
    job(0);
  } catch (...) {
    if (on_failure) on_failure(0);
    throw;
  }
}

void RankThreads::Serve(std::size_t index) {
  pthread_setname_np(pthread_self(), "infini-rank");
  for (std::uint64_t number = 0; Round* round = AwaitRound(number); ++number) {
    Execute(*round, index);
    std::unique_lock lock(mutex_);
    if (--round->running > 0) continue;
    rounds_.pop_front();
    lock.unlock();
    finished_.notify_one();
  }
}

void RankThreads::Execute(const Round& round, std::size_t index) {
  try {
    round.job(index);
  } catch (...) {
    {
      // Noted first, so that the cause is reported and not what it does to the other ranks.
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    if (round.on_failure) round.on_failure(index);
  }
}

RankThreads::Round* RankThreads::AwaitRound(std::uint64_t number) {
  const auto is_due = [&] { return count_ > number || stopping_; };
  // Staying awake between two tokens keeps each rank on its own core.
  constexpr auto kPatience = std::chrono::milliseconds(1);
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!is_due() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  std::unique_lock lock(mutex_);
  posted_.wait(lock, is_due);
  return count_ > number ? &rounds_[rounds_.size() - (count_ - number)] : nullptr;
}

void RankThreads::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace infini::llm
