// The only step loop. It touches no device, and given the same calls and the same results from its
// runner it decides the same, so each process of a job has its own. One caller at a time.
#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "llm/cache/block_cache.h"
#include "llm/engine/drafter.h"
#include "llm/engine/pace.h"
#include "llm/engine/request.h"
#include "llm/engine/scheduler.h"
#include "llm/runner/runner.h"

namespace infini::llm {

struct EngineOptions {
  std::optional<std::size_t> cache_tokens = std::nullopt;
  bool speculates = false;
  // Guesses in place of n-grams. It must be on the same devices, and outlive the engine.
  Runner* draft = nullptr;
};

struct EngineCounts {
  std::size_t running = 0;
  // With the paused ones.
  std::size_t waiting = 0;
  // Blocks, as `Pool` counts them, and the same for the side cache.
  std::size_t used = 0;
  std::size_t kept = 0;
  std::size_t extent = 0;
  std::size_t side_used = 0;
  std::size_t side_kept = 0;
  std::size_t side_extent = 0;
  // Since the start.
  std::size_t steps = 0;
  std::size_t preemptions = 0;
  std::size_t guesses = 0;
  std::size_t right_guesses = 0;
};

class Engine {
 public:
  // Opens the cache of `runner`, which must outlive it.
  Engine(Runner& runner, const EngineOptions& options);

  // Any thread may call these four at any time.
  std::size_t vocabulary() const { return runner_.traits().vocabulary; }
  std::size_t cache_tokens() const { return cache_.budget().tokens(); }
  std::size_t block_size() const { return cache_.budget().block_size; }
  // Throws for a request that is faulty, or that could never fit.
  void Check(const Request& request) const;

  // `id` must be new.
  void Add(RequestId id, Request request);
  // These do nothing for a request that has ended.
  void Steer(RequestId id, Steering steering);
  void Cancel(RequestId id);
  // A paused request is in no step, and keeps no other waiting for a place or for memory.
  void Pause(RequestId id);
  void Resume(RequestId id);

  // Takes one step, if there is work; in a pipeline, it starts one and finishes an earlier one. It
  // throws only for a fault that is no request's.
  std::vector<Event> Advance();

  EngineCounts counts() const;

 private:
  // A step that has started. Only the sizes of its parts still hold.
  struct Flight {
    std::size_t number;
    std::chrono::steady_clock::time_point start;
    Plan plan;
    // One for each part.
    std::vector<RequestId> members = {};
    Step step = {};
  };

  Engine(Runner& runner, const EngineOptions& options, const CacheRoom& room);

  // False if there was nothing to start.
  bool StartStep(std::vector<Event>& events);
  void FinishStep(std::vector<Event>& events);
  void Fail(Sequence& sequence, Ending ending, const std::exception_ptr& failure,
            std::vector<Event>& events);
  void Lose(const Flight& flight, std::vector<Event>& events);
  bool OutgrowsShortContext(const Sequence& sequence) const;
  void Guess(const Plan& plan);
  Step Compose(const Plan& plan);
  void Observe(const Plan& plan, const Step& step, double seconds);
  // Takes a sequence's share of a step's results, from `row` on.
  Event Accept(Sequence& sequence, const Step::Part& part, const Drawn& drawn, std::size_t row);
  void Remove(Sequence& sequence, Ending ending);

  Runner& runner_;
  BlockCache cache_;
  Pace pace_;
  // How many steps may be under way.
  std::size_t depth_;
  Scheduler scheduler_{cache_, pace_, depth_};
  std::deque<Flight> flights_;
  std::size_t started_ = 0;
  std::unique_ptr<Drafter> drafter_;
  EngineCounts counts_;
};

}  // namespace infini::llm
