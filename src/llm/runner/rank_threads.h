#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace infini::llm {

// A long-lived thread for each rank in this process. One caller at a time.
class RankThreads {
 public:
  using Job = std::function<void(std::size_t index)>;

  explicit RankThreads(std::size_t count);
  RankThreads(const RankThreads&) = delete;
  RankThreads& operator=(const RankThreads&) = delete;
  ~RankThreads() { Stop(); }

  bool empty() const { return threads_.empty(); }

  // Every thread runs `job` once it has run the earlier ones. A thread whose job throws then runs
  // `on_failure`, if there is one.
  void Post(Job job, Job on_failure);

  // Waits for all jobs, and throws the earliest exception since the last wait.
  void Wait();

  // Both for a lone rank, on the caller's thread.
  static void RunHere(const Job& job, const Job& on_failure);

 private:
  struct Round {
    Job job;
    Job on_failure;
    std::size_t running;
  };

  void Serve(std::size_t index);
  void Execute(const Round& round, std::size_t index);
  // Null tells the thread to end.
  Round* AwaitRound(std::uint64_t number);
  void Stop();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  // The latest of the `count_` that have been posted, which some thread has yet to finish.
  std::deque<Round> rounds_;
  std::atomic<std::uint64_t> count_{0};
  std::atomic<bool> stopping_{false};
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace infini::llm
