#include <chrono>

#include "state.h"

namespace standin::gpu {
namespace {

using Clock = std::chrono::steady_clock;

constexpr unsigned kBlockingSync = 1;
constexpr unsigned kDisableTiming = 2;
constexpr unsigned kInterprocess = 4;

struct Event {
  int device;
  unsigned flags;
  Mark mark = {};
  std::shared_ptr<Clock::time_point> time = nullptr;
  // If it was last recorded in a capture.
  std::shared_ptr<Capture> capture = nullptr;
  void* stream = nullptr;
};

Handles<Event>& Events() {
  static auto* events = new Handles<Event>("events");
  return *events;
}

// For a call that asks about an event's progress.
Event Observed(void* handle) {
  const std::scoped_lock lock(StateMutex());
  const Event& event = Events()[handle];
  if (event.capture) Spoil(*event.capture, kCapturedEvent, "the event was recorded in a capture");
  RequireNoCapture();
  return event;
}

}  // namespace

void* CreateEvent(unsigned flags) {
  Require(flags <= (kBlockingSync | kDisableTiming | kInterprocess), kInvalidValue,
          "unknown flags");
  Require((flags & (kDisableTiming | kInterprocess)) != kInterprocess, kInvalidValue,
          "an interprocess event cannot be timed");
  return Events().Add({DeviceOfStream(nullptr), flags});
}

void DestroyEvent(void* event) { Events().Take(event); }

void RecordEvent(void* event, void* stream) {
  const std::scoped_lock lock(StateMutex());
  Event& record = Events()[event];
  Require(record.device == DeviceOfStream(stream), kInvalidHandle,
          "the event is of another device");
  record.capture = StateOf(stream).capture;
  record.stream = stream;
  if (record.capture) return;
  record.time = std::make_shared<Clock::time_point>();
  Submit(stream, [time = record.time] { *time = Clock::now(); });
  record.mark = EndOf(StateOf(stream).queue);
}

void WaitForEvent(void* stream, void* event) {
  const std::scoped_lock lock(StateMutex());
  const Event& record = Events()[event];
  StreamState& state = StateOf(stream);
  if (state.capture && state.capture != record.capture && (record.capture || record.time)) {
    Spoil(*state.capture, kCaptureIsolation, "a capture waits for work outside it");
  }
  if (!record.capture) {
    SubmitStep(stream, [mark = record.mark](const StreamPtr& queue) { EnqueueWait(queue, mark); });
    return;
  }
  Require(!record.capture->has_ended, kInvalidValue, "the event's capture has ended");
  if (stream == nullptr) Spoil(*record.capture, kCaptureImplicit, "the legacy stream cannot join");
  state.capture = record.capture;
  if (record.stream != stream) StateOf(record.stream).is_unjoined = false;
}

void SynchronizeEvent(void* event) {
  const Event record = Observed(event);
  Synchronize(record.device, {record.mark});
}

// Polling must end, so the work is done once it has been reported as pending.
void QueryEvent(void* event) {
  const Mark mark = Observed(event).mark;
  const bool was_reached = IsReached(mark);
  if (const auto failure = Reach(mark)) throw Refusal(kLaunchFailure, *failure);
  Require(was_reached, kNotReady, "device not ready");
}

float MillisecondsBetween(void* start, void* end) {
  const auto time_of = [](const Event& event) {
    Require(event.time && (event.flags & kDisableTiming) == 0, kInvalidHandle,
            "the event has no time");
    Require(IsReached(event.mark), kNotReady, "device not ready");
    return *event.time;
  };
  const auto elapsed = time_of(Observed(end)) - time_of(Observed(start));
  return std::chrono::duration<float, std::milli>(elapsed).count();
}

}  // namespace standin::gpu
