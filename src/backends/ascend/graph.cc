#include "backends/ascend/graph.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "backends/ascend/context.h"
#include "backends/ascend/error.h"
#include "backends/ascend/runtime.h"
#include "runtime/fail.h"
#include "runtime/freeing.h"

namespace infini::ascend {
namespace {

// A launch that may still be running.
struct Run {
  std::shared_ptr<Graph> graph;
  void* stream;
  std::uint64_t number;
};

// For a capture and a wait for its device to take turns. The other thread may be waiting for this
// one, and ACL's error is then better than a hang.
constexpr std::chrono::seconds kPatience(5);

struct Capture {
  int device;
  std::thread::id thread;
  aclmdlRICaptureMode mode;
  std::shared_ptr<Graph> graph;
};

struct Graphs {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<void*, Capture> capturing;
  // By device.
  std::map<int, int> device_waits;
  std::map<void*, std::weak_ptr<std::span<char>>> workspaces;
  std::list<Run> runs;
  std::uint64_t launches = 0;
};

Graphs& TheGraphs() {
  static auto* graphs = new Graphs;
  return *graphs;
}

std::shared_ptr<std::span<char>> NewWorkspace(std::size_t size) {
  const auto release = [](std::span<char>* memory) {
    if (!memory->empty()) Succeeded(aclrtFree(memory->data()));
    delete memory;
  };
  std::shared_ptr<std::span<char>> memory(new std::span<char>, release);
  // As torch_npu's allocator does during a capture.
  aclmdlRICaptureMode mode = ACL_MODEL_RI_CAPTURE_MODE_RELAXED;
  INFINI_ACL(aclmdlRICaptureThreadExchangeMode, &mode);
  rt::ReleaseAfter([&] { *memory = {static_cast<char*>(Runtime().Allocate(size)), size}; },
                   [&] { INFINI_ACL(aclmdlRICaptureThreadExchangeMode, &mode); });
  return memory;
}

}  // namespace

Graph::Graph(void* stream, aclmdlRICaptureMode mode) : device_(ThreadDevice()), captured_(stream) {
  INFINI_ACL(aclmdlRICaptureBegin, stream, mode);
}

Graph::~Graph() {
  std::optional<rt::DeviceGuard> guard;
  try {
    guard.emplace(Runtime(), device_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the calls below then fail too.
  }
  if (renewals_ != nullptr) {
    Succeeded(aclrtSynchronizeStream(renewals_));
    Succeeded(aclrtDestroyStream(renewals_));
  }
  if (model_ != nullptr) Succeeded(aclmdlRIDestroy(model_));
  for (const Renewed& renewed : renewed_) {
    if (renewed.ready != nullptr) Succeeded(aclrtDestroyEvent(renewed.ready));
  }
  workspaces_.clear();
}

std::span<char> Graph::Workspace(std::size_t size) {
  if (size == 0) return {};
  Graphs& graphs = TheGraphs();
  std::unique_lock lock(graphs.mutex);
  std::erase_if(graphs.workspaces, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<std::span<char>> memory = graphs.workspaces[captured_].lock();
  if (memory == nullptr || memory->size() < size) {
    lock.unlock();
    memory = NewWorkspace(size);
    lock.lock();
    graphs.workspaces[captured_] = memory;
  }
  return *workspaces_.emplace_back(memory);
}

void Graph::AddRenewed(Call call) {
  Renewed& renewed = renewed_.emplace_back(Renewed{std::move(call)});
  INFINI_ACL(aclrtCreateEventWithFlag, &renewed.ready, ACL_EVENT_EXTERNAL);
  INFINI_ACL(aclrtStreamWaitEvent, captured_, renewed.ready);
  INFINI_ACL(aclrtResetEvent, renewed.ready, captured_);
  INFINI_ACL(aclmdlRICaptureTaskGrpBegin, captured_);
  aclrtTaskGrp tasks = nullptr;
  try {
    renewed.call(captured_);
  } catch (...) {
    Succeeded(aclmdlRICaptureTaskGrpEnd(captured_, &tasks));
    throw;
  }
  INFINI_ACL(aclmdlRICaptureTaskGrpEnd, captured_, &tasks);
  renewed.tasks = tasks;
}

void Graph::EndCapture() {
  INFINI_ACL(aclmdlRICaptureEnd, captured_, &model_);
  if (!Renews()) return;
  if (std::ranges::count(renewed_, nullptr, &Renewed::tasks) > 0) {
    Fail(Error::Kind::kRuntime, "the graph lacks a call that failed during the capture");
  }
  INFINI_ACL(aclrtCreateStream, &renewals_);
  // A driver that cannot do it says so now, while the caller can still go without the graph.
  Renew(renewed_.front());
}

void Graph::AbandonCapture() { Succeeded(aclmdlRICaptureEnd(captured_, &model_)); }

void Graph::Renew(const Renewed& renewed) const {
  INFINI_ACL(aclmdlRICaptureTaskUpdateBegin, renewals_, renewed.tasks);
  try {
    renewed.call(renewals_);
  } catch (...) {
    Succeeded(aclmdlRICaptureTaskUpdateEnd(renewals_));
    throw;
  }
  INFINI_ACL(aclmdlRICaptureTaskUpdateEnd, renewals_);
}

void Graph::Launch(void* stream) {
  INFINI_ACL(aclmdlRIExecuteAsync, model_, stream);
  // Whatever fails, the device must not be left waiting.
  std::exception_ptr failure;
  for (const Renewed& renewed : renewed_) {
    try {
      if (!failure) Renew(renewed);
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      INFINI_ACL(aclrtRecordEvent, renewed.ready, renewals_);
    } catch (const Error&) {
      failure = std::current_exception();
      Succeeded(aclrtRecordEvent(renewed.ready, renewals_));
    }
  }
  if (failure) std::rethrow_exception(failure);
}

Graph* CapturingGraph(void* stream) {
  const std::scoped_lock lock(TheGraphs().mutex);
  const auto found = TheGraphs().capturing.find(stream);
  return found == TheGraphs().capturing.end() ? nullptr : found->second.graph.get();
}

void BeginCapture(void* stream, aclmdlRICaptureMode mode) {
  Graphs& graphs = TheGraphs();
  const int device = ThreadDevice();
  std::unique_lock lock(graphs.mutex);
  graphs.changed.wait_for(lock, kPatience, [&] { return graphs.device_waits[device] == 0; });
  graphs.capturing[stream] = {device, std::this_thread::get_id(), mode,
                              std::make_shared<Graph>(stream, mode)};
}

std::shared_ptr<Graph> EndCapture(void* stream) {
  Graphs& graphs = TheGraphs();
  std::shared_ptr<Graph> graph;
  const std::scoped_lock lock(graphs.mutex);
  const auto entry = graphs.capturing.find(stream);
  if (entry == graphs.capturing.end()) {
    FailValue("stream must be in a capture that StreamBeginCapture began, but is not");
  }
  // ACL would refuse too, but it discards the capture whenever it fails to end one.
  if (entry->second.mode != ACL_MODEL_RI_CAPTURE_MODE_RELAXED &&
      entry->second.thread != std::this_thread::get_id()) {
    Fail(Error::Kind::kRuntime, "only the thread that began a capture may end it, unless relaxed");
  }
  graph = graphs.capturing.extract(entry).mapped().graph;
  graphs.changed.notify_all();
  graph->EndCapture();
  return graph;
}

void AbandonCapture(void* stream) {
  Graphs& graphs = TheGraphs();
  std::shared_ptr<Graph> graph;
  const std::scoped_lock lock(graphs.mutex);
  const auto entry = graphs.capturing.extract(stream);
  if (entry.empty()) return;
  graph = entry.mapped().graph;
  graphs.changed.notify_all();
  graph->AbandonCapture();
}

void SynchronizeBetweenCaptures() {
  Graphs& graphs = TheGraphs();
  const int device = ThreadDevice();
  std::unique_lock lock(graphs.mutex);
  graphs.changed.wait_for(lock, kPatience, [&] {
    return std::ranges::none_of(graphs.capturing, [&](const auto& entry) {
      return entry.second.device == device && entry.second.thread != std::this_thread::get_id();
    });
  });
  ++graphs.device_waits[device];
  lock.unlock();
  const aclError code = aclrtSynchronizeDevice();
  lock.lock();
  --graphs.device_waits[device];
  graphs.changed.notify_all();
  Check(code, "aclrtSynchronizeDevice");
}

void LaunchGraph(const std::shared_ptr<Graph>& graph, void* stream) {
  Graphs& graphs = TheGraphs();
  std::unique_lock lock(graphs.mutex);
  if (const auto run = std::ranges::find(graphs.runs, graph, &Run::graph);
      run != graphs.runs.end() && graph->Renews()) {
    void* const earlier = run->stream;
    lock.unlock();
    SynchronizeAndReleaseGraphs(earlier);
  } else {
    lock.unlock();
  }
  rt::ReleaseAfter([&] { graph->Launch(stream); },
                   [&] {
                     lock.lock();
                     graphs.runs.remove_if([&](const Run& run) {
                       return run.graph == graph && run.stream == stream;
                     });
                     graphs.runs.push_back({graph, stream, graphs.launches++});
                   });
}

void SynchronizeAndReleaseGraphs(void* stream) {
  Graphs& graphs = TheGraphs();
  std::list<Run> over;
  std::unique_lock lock(graphs.mutex);
  const std::uint64_t launches = graphs.launches;
  lock.unlock();
  INFINI_ACL(aclrtSynchronizeStream, stream);
  // Each device has a null stream of its own.
  const int device = stream == nullptr ? ThreadDevice() : kNoDevice;
  lock.lock();
  for (auto run = graphs.runs.begin(); run != graphs.runs.end();) {
    const auto current = run++;
    if (current->stream == stream && current->number < launches &&
        (stream != nullptr || current->graph->device() == device)) {
      over.splice(over.end(), graphs.runs, current);
    }
  }
}

}  // namespace infini::ascend
