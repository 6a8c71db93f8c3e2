#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "llm/device/communicator.h"
#include "llm/runner/step_shape.h"

namespace infini::llm {

// One rank's recorded decode steps. A rank that fails may clear them from its own thread.
class StepGraphs {
 public:
  StepGraphs(Queue& queue, const Communicator& communicator)
      : queue_(queue), communicator_(communicator) {}

  // Records what `work` queues, without running it. False if some of that cannot be recorded.
  bool Capture(StepShape shape, const std::function<void()>& work);

  // Queues the recorded work.
  void Replay(StepShape shape);

  void Drop(StepShape shape);
  void Clear();

 private:
  using Owner = std::unique_ptr<void, rt::runtime::Error (*)(void*)>;

  Queue& queue_;
  const Communicator& communicator_;
  std::mutex mutex_;
  std::map<StepShape, Owner> graphs_;
};

}  // namespace infini::llm
