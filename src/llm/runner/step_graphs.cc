#include "llm/runner/step_graphs.h"

#include <exception>

namespace infini::llm {

namespace runtime = rt::runtime;

bool StepGraphs::Capture(StepShape shape, const std::function<void()>& work) {
  // In this mode, other threads remain free to allocate and to synchronise.
  constexpr auto kMode = runtime::StreamCaptureMode::kStreamCaptureModeThreadLocal;
  if (runtime::StreamBeginCapture(queue_.stream(), kMode) != runtime::kSuccess) return false;
  bool whole = true;
  queue_.set_recording(true);
  try {
    work();
  } catch (const std::exception&) {
    // If the capture was not the cause, the step fails again when it runs.
    whole = false;
  }
  queue_.set_recording(false);
  runtime::Graph graph = nullptr;
  if (runtime::StreamEndCapture(queue_.stream(), &graph) != runtime::kSuccess) return false;
  const Owner recorded(graph, runtime::GraphDestroy);
  runtime::GraphExec executable = nullptr;
  if (!whole || runtime::GraphInstantiate(&executable, graph) != runtime::kSuccess) return false;
  const std::scoped_lock lock(mutex_);
  graphs_.insert_or_assign(shape, Owner(executable, runtime::GraphExecDestroy));
  return true;
}

void StepGraphs::Replay(StepShape shape) {
  communicator_.InLockstep(queue_, [&] {
    const std::scoped_lock lock(mutex_);
    const auto found = graphs_.find(shape);
    if (found == graphs_.end()) throw Error(Error::Kind::kRuntime, "another rank has failed");
    Check(runtime::GraphLaunch(found->second.get(), queue_.stream()));
  });
}

void StepGraphs::Drop(StepShape shape) {
  const std::scoped_lock lock(mutex_);
  graphs_.erase(shape);
}

void StepGraphs::Clear() {
  const std::scoped_lock lock(mutex_);
  graphs_.clear();
}

}  // namespace infini::llm
