// Queues, notifiers and graphs.
#include <chrono>
#include <mutex>
#include <thread>

#include "state.h"

namespace standin::cnrt {
namespace {

using Clock = std::chrono::steady_clock;

struct Topo {
  int device;
  std::vector<Step> steps = {};
};

struct Capture {
  Topo topo;
  bool is_global;
  std::thread::id thread = std::this_thread::get_id();
  bool is_spoiled = false;
};

struct Queue {
  StreamPtr stream;
  std::shared_ptr<Capture> capture = nullptr;
};

struct Notifier {
  int device;
  bool is_timed;
  Mark mark = {};
  std::shared_ptr<Clock::time_point> time = nullptr;
};

struct Tables {
  // Never held while queued work runs.
  std::recursive_mutex mutex;
  HandleTable<Queue> queues{"streams", cnrtErrorInvalidResourceHandle};
  HandleTable<Notifier> notifiers{"events", cnrtErrorInvalidResourceHandle};
  HandleTable<Topo> topos{"graphs", cnrtErrorArgsInvalid};
  HandleTable<Topo> entities{"executable graphs", cnrtErrorArgsInvalid};
  // By device and thread. The legacy queues belong to no thread.
  std::map<std::pair<int, std::thread::id>, Queue> defaults;
};

Tables& All() {
  static auto* tables = new Tables;
  return *tables;
}

cnrtRet_t LockedEntry(const char* name, const std::function<void()>& body) {
  const std::scoped_lock lock(All().mutex);
  return Entry(name, body);
}

bool IsDefault(cnrtQueue_t queue) { return queue == nullptr || queue == cnrtQueueLegacy; }

Queue& Lookup(cnrtQueue_t handle) {
  const std::scoped_lock lock(All().mutex);
  if (!IsDefault(handle)) return All().queues[handle];
  const int device = OpenDevice();
  const auto owner = handle == nullptr ? std::this_thread::get_id() : std::thread::id();
  Queue& queue = All().defaults[{device, owner}];
  if (queue.stream == nullptr) queue.stream = NewStream(device);
  return queue;
}

Queue& OnCurrentDevice(cnrtQueue_t handle) {
  Queue& queue = Lookup(handle);
  Require(DeviceOf(queue.stream) == CurrentDevice(), cnrtErrorDevice,
          "the queue is not of the current device");
  return queue;
}

void Forbid(const Queue& queue) {
  if (queue.capture == nullptr) return;
  queue.capture->is_spoiled = true;
  throw Refusal(cnrtErrorQueueCaptureUnsupported, "not permitted while a queue is capturing");
}

Notifier StateOf(cnrtNotifier_t notifier) {
  const std::scoped_lock lock(All().mutex);
  return All().notifiers[notifier];
}

const StreamPtr& StreamBeside(const Notifier& notifier, cnrtQueue_t handle) {
  const Queue& queue = OnCurrentDevice(handle);
  Require(notifier.device == CurrentDevice(), cnrtErrorDevice, "the notifier is of another device");
  if (queue.capture != nullptr) throw std::logic_error("the stand-in captures no notifiers");
  return queue.stream;
}

// A notifier does not tell whether its work failed: that stays with the queue.
Mark Silent(const Notifier& notifier) {
  const StreamPtr watcher = NewStream(notifier.device);
  EnqueueWait(watcher, notifier.mark);
  return EndOf(watcher);
}

}  // namespace

int DeviceOfQueue(cnrtQueue_t queue) { return DeviceOf(Lookup(queue).stream); }

void SubmitStep(cnrtQueue_t queue, const Step& step) {
  std::unique_lock lock(All().mutex);
  const auto [stream, capture] = OnCurrentDevice(queue);
  if (capture != nullptr) {
    Require(!capture->is_spoiled, cnrtErrorQueueCaptureInvalidated, "the capture has failed");
    return capture->topo.steps.push_back(step);
  }
  lock.unlock();
  step(stream);
}

void Submit(cnrtQueue_t queue, Work work) {
  SubmitStep(queue, [work = std::move(work)](const StreamPtr& stream) { Enqueue(stream, work); });
}

void RequireNoCapture() {
  const std::scoped_lock lock(All().mutex);
  for (const auto& [handle, queue] : All().queues.all()) {
    if (queue.capture != nullptr && queue.capture->is_global) Forbid(queue);
  }
}

}  // namespace standin::cnrt

using namespace standin;
using namespace standin::cnrt;

cnrtRet_t cnrtQueueCreate(cnrtQueue_t* queue) {
  return LockedEntry(__func__, [&] {
    Out(queue) = static_cast<cnrtQueue_t>(All().queues.Add({NewStream(OpenDevice())}));
  });
}

// The vendor's header says that pending work finishes, and its guide that it is dropped.
cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue) {
  return LockedEntry(__func__, [&] {
    const Mark end = EndOf(OnCurrentDevice(queue).stream);
    All().queues.Remove(queue);
    if (!IsReached(end)) RecordFault("a queue was destroyed with work pending");
  });
}

cnrtRet_t cnrtQueueSync(cnrtQueue_t queue) {
  return Entry(__func__, [&] {
    std::unique_lock lock(All().mutex);
    RequireNoCapture();
    const Queue& state = OnCurrentDevice(queue);
    Forbid(state);
    const Mark end = EndOf(state.stream);
    lock.unlock();
    WaitOnHost(CurrentDevice(), {end}, cnrtErrorQueue);
  });
}

// The newest queue runs first, which is the order least likely to hide a missing wait.
cnrtRet_t cnrtSyncDevice() {
  return Entry(__func__, [] {
    const int device = OpenDevice();
    std::vector<Mark> ends;
    const auto add = [&](const auto& queues) {
      const std::scoped_lock lock(All().mutex);
      for (const auto& [key, queue] : queues) {
        if (DeviceOf(queue.stream) != device) continue;
        Forbid(queue);
        ends.insert(ends.begin(), EndOf(queue.stream));
      }
    };
    RequireNoCapture();
    add(All().defaults);
    add(All().queues.all());
    WaitOnHost(device, ends, cnrtErrorQueue);
  });
}

cnrtRet_t cnrtNotifierCreateWithFlags(cnrtNotifier_t* notifier, unsigned int flags) {
  return LockedEntry(__func__, [&] {
    const bool is_timed = flags == CNRT_NOTIFIER_DEFAULT;
    Require(is_timed || flags == CNRT_NOTIFIER_DISABLE_TIMING_ALL, cnrtErrorArgsInvalid,
            "unknown flags");
    Out(notifier) = static_cast<cnrtNotifier_t>(All().notifiers.Add({OpenDevice(), is_timed}));
  });
}

cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier) {
  return LockedEntry(__func__, [&] { All().notifiers.Remove(notifier); });
}

cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue) {
  return LockedEntry(__func__, [&] {
    Notifier& state = All().notifiers[notifier];
    const StreamPtr& stream = StreamBeside(state, queue);
    state.time = std::make_shared<Clock::time_point>();
    Enqueue(stream, [time = state.time] { *time = Clock::now(); });
    state.mark = EndOf(stream);
  });
}

cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned int flag) {
  return LockedEntry(__func__, [&] {
    Require(flag == 0, cnrtErrorArgsInvalid, "unknown flag");
    const Notifier& state = All().notifiers[notifier];
    EnqueueWait(StreamBeside(state, queue), state.mark);
  });
}

cnrtRet_t cnrtWaitNotifier(cnrtNotifier_t notifier) {
  return Entry(__func__, [&] {
    const Notifier state = StateOf(notifier);
    WaitOnHost(state.device, {Silent(state)}, cnrtErrorQueue);
  });
}

// Polling must end, so the work is done once it has been reported as pending.
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier) {
  return Entry(__func__, [&] {
    const Notifier state = StateOf(notifier);
    if (IsReached(state.mark)) return;
    Reach(Silent(state));
    throw Refusal(cnrtErrorBusy, "the notifier is pending");
  });
}

cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float* ms) {
  return Entry(__func__, [&] {
    const auto time_of = [](const Notifier& state) {
      Require(state.is_timed, cnrtErrorArgsInvalid, "the notifier keeps no time");
      Require(state.time != nullptr, cnrtErrorCndrvFuncCall, "the notifier was never placed");
      Require(IsReached(state.mark), cnrtErrorBusy, "the notifier is pending");
      return *state.time;
    };
    const auto elapsed = time_of(StateOf(end)) - time_of(StateOf(start));
    Out(ms) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}

cnrtRet_t cnrtQueueBeginCapture(cnrtQueue_t queue, cnrtQueueCaptureMode_t mode) {
  return LockedEntry(__func__, [&] {
    Require(!IsDefault(queue), cnrtErrorArgsInvalid, "a default queue cannot be captured");
    Require(mode != cnrtQueueCaptureModeThreadLocal, cnrtErrorNotSupport,
            "the thread-local mode is not supported");
    Queue& state = OnCurrentDevice(queue);
    Require(state.capture == nullptr, cnrtErrorIllegalState, "the queue is capturing already");
    state.capture =
        std::make_shared<Capture>(Capture{{CurrentDevice()}, mode == cnrtQueueCaptureModeGlobal});
  });
}

cnrtRet_t cnrtQueueEndCapture(cnrtQueue_t queue, cnrtTaskTopo_t* topo) {
  return LockedEntry(__func__, [&] {
    Queue& state = OnCurrentDevice(queue);
    Require(state.capture != nullptr, cnrtErrorIllegalState, "the queue is not capturing");
    Require(!state.capture->is_global || state.capture->thread == std::this_thread::get_id(),
            cnrtErrorQueueCaptureWrongThread, "another thread began the capture");
    const auto capture = std::exchange(state.capture, nullptr);
    Require(!capture->is_spoiled, cnrtErrorQueueCaptureInvalidated, "the capture has failed");
    Out(topo) = static_cast<cnrtTaskTopo_t>(All().topos.Add(capture->topo));
  });
}

cnrtRet_t cnrtQueueIsCapturing(cnrtQueue_t queue, cnrtQueueCaptureStatus_t* status) {
  return LockedEntry(__func__, [&] {
    const auto& capture = OnCurrentDevice(queue).capture;
    Out(status) = cnrtQueueCaptureStatusNone;
    if (capture == nullptr) return;
    *status =
        capture->is_spoiled ? cnrtQueueCaptureStatusInvalidated : cnrtQueueCaptureStatusActive;
  });
}

cnrtRet_t cnrtTaskTopoInstantiate(cnrtTaskTopoEntity_t* entity, cnrtTaskTopo_t topo,
                                  cnrtTaskTopoNode_t*, char*, size_t) {
  return LockedEntry(__func__, [&] {
    RequireNoCapture();
    const Topo& recorded = All().topos[topo];
    Require(recorded.device == CurrentDevice(), cnrtErrorDevice, "the graph is of another device");
    Out(entity) = static_cast<cnrtTaskTopoEntity_t>(All().entities.Add(recorded));
  });
}

cnrtRet_t cnrtTaskTopoEntityInvoke(cnrtTaskTopoEntity_t entity, cnrtQueue_t queue) {
  return Entry(__func__, [&] {
    std::unique_lock lock(All().mutex);
    const Topo topo = All().entities[entity];
    lock.unlock();
    Require(topo.device == CurrentDevice(), cnrtErrorDevice, "the graph is of another device");
    for (const Step& step : topo.steps) SubmitStep(queue, step);
  });
}

cnrtRet_t cnrtTaskTopoDestroy(cnrtTaskTopo_t topo) {
  return LockedEntry(__func__, [&] { All().topos.Remove(topo); });
}

cnrtRet_t cnrtTaskTopoEntityDestroy(cnrtTaskTopoEntity_t entity) {
  return LockedEntry(__func__, [&] { All().entities.Remove(entity); });
}
