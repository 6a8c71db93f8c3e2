// Streams and events.
#include <chrono>

#include "state.h"

namespace standin::acl {
namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  Context* context;
  std::uint32_t flags;
  Mark mark = {};
  std::shared_ptr<Clock::time_point> time = nullptr;
};

std::map<aclrtEvent, Event>& Events() {
  static auto* events = new std::map<aclrtEvent, Event>;
  return *events;
}

Event& EventOf(aclrtEvent event) {
  const auto found = Events().find(event);
  Require(found != Events().end(), ACL_ERROR_RT_PARAM_INVALID, "not an event");
  return found->second;
}

Event CopyOf(aclrtEvent event) {
  const std::scoped_lock lock(TheState().mutex);
  return EventOf(event);
}

aclrtStream AddStream(const StreamPtr& stream) {
  return TheState()
      .streams.emplace(NewHandle(), StreamRecord{&CurrentContext(), stream})
      .first->first;
}

}  // namespace

StreamRecord& RecordOf(aclrtStream stream) {
  const Context* context = &CurrentContext();
  const auto found = TheState().streams.find(stream);
  Require(found != TheState().streams.end(), ACL_ERROR_RT_PARAM_INVALID, "not a stream");
  Require(found->second.context == context, ACL_ERROR_RT_STREAM_CONTEXT,
          "the stream is not in the current context");
  return found->second;
}

StreamPtr ResolveStream(aclrtStream stream) {
  const std::scoped_lock lock(TheState().mutex);
  Require(!IsCaptured(stream), ACL_ERROR_RT_STREAM_CAPTURED, "the stream is being captured");
  return stream == nullptr ? CurrentContext().default_stream : RecordOf(stream).stream;
}

void Synchronize(const std::vector<Mark>& marks) {
  WaitOnHost(CurrentDevice(), marks, ACL_ERROR_RT_AICORE_EXCEPTION);
}

}  // namespace standin::acl

using namespace standin;
using namespace standin::acl;

aclError aclrtCreateStream(aclrtStream* stream) {
  return Call(__func__, [&] {
    constexpr std::size_t kMostStreams = 1984;
    const std::scoped_lock lock(TheState().mutex);
    Require(TheState().streams.size() < kMostStreams, ACL_ERROR_RT_NO_STREAM_RESOURCE,
            "too many streams");
    Out(stream) = AddStream(NewStream(CurrentDevice()));
    Count("live streams");
  });
}

aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream) {
  return Call(__func__, [&] {
    const std::scoped_lock lock(TheState().mutex);
    for (const auto& [handle, record] : TheState().streams) {
      if (record.stream != CurrentContext().default_stream) continue;
      Out(stream) = handle;
      return;
    }
    Out(stream) = AddStream(CurrentContext().default_stream);
  });
}

aclError aclrtDestroyStream(aclrtStream stream) {
  return Call(__func__, [&] {
    const std::scoped_lock lock(TheState().mutex);
    if (!IsReached(EndOf(RecordOf(stream).stream))) {
      RecordFault("a stream was destroyed with work queued");
    }
    TheState().streams.erase(stream);
    Count("live streams", -1);
  });
}

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return Call(__func__, [&] { Synchronize({EndOf(ResolveStream(stream))}); });
}

// The newest stream runs first, which is the order least likely to hide a missing wait.
aclError aclrtSynchronizeDevice() {
  return Call(__func__, [] {
    RequireNoCaptureOnDevice();
    std::vector<Mark> ends = {EndOf(CurrentContext().default_stream)};
    {
      const std::scoped_lock lock(TheState().mutex);
      for (const auto& [handle, record] : TheState().streams) {
        if (record.context == &CurrentContext()) ends.insert(ends.begin(), EndOf(record.stream));
      }
    }
    Synchronize(ends);
  });
}

// Only the kind that a graph waits for.
aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t flag) {
  return Call(__func__, [&] {
    const std::scoped_lock lock(TheState().mutex);
    Require(flag == ACL_EVENT_EXTERNAL, ACL_ERROR_RT_PARAM_INVALID,
            "only external events are modelled");
    Out(event) = Events().emplace(NewHandle(), Event{&CurrentContext(), flag}).first->first;
    Count("live events");
  });
}

aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream) {
  return Call(__func__, [&] {
    Require(CopyOf(event).flags == ACL_EVENT_EXTERNAL && IsCaptured(stream),
            ACL_ERROR_RT_PARAM_INVALID, "only a captured reset of an external event is modelled");
    Submit(stream, [event] {
      const std::scoped_lock lock(TheState().mutex);
      EventOf(event).mark = {};
    });
  });
}

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flag) {
  return Call(__func__, [&] {
    const std::scoped_lock lock(TheState().mutex);
    Require(flag != 0, ACL_ERROR_RT_PARAM_INVALID, "an event needs a flag");
    Out(event) = Events().emplace(NewHandle(), Event{&CurrentContext(), flag}).first->first;
    Count("live events");
  });
}

aclError aclrtDestroyEvent(aclrtEvent event) {
  return Call(__func__, [&] {
    const std::scoped_lock lock(TheState().mutex);
    CurrentContext();
    Require(Events().erase(event) == 1, ACL_ERROR_RT_PARAM_INVALID, "not an event");
    Count("live events", -1);
  });
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return Call(__func__, [&] {
    const std::scoped_lock lock(TheState().mutex);
    const StreamPtr queue = ResolveStream(stream);
    Event& record = EventOf(event);
    Require(record.context->device == DeviceOf(queue), ACL_ERROR_RT_STREAM_CONTEXT,
            "the event is of another device");
    record.time = std::make_shared<Clock::time_point>();
    Enqueue(queue, [time = record.time] { *time = Clock::now(); });
    record.mark = EndOf(queue);
  });
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return Call(__func__, [&] {
    const Event record = CopyOf(event);
    if (record.flags == ACL_EVENT_EXTERNAL && IsCaptured(stream)) {
      return Submit(stream, [event] {
        // Another rank may be running this, while the thread that launched it has yet to record.
        const auto deadline = Clock::now() + std::chrono::seconds(60);
        while (CopyOf(event).mark.stream == nullptr) {
          if (Clock::now() > deadline)
            throw std::runtime_error("a graph waits for ever for an event");
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        if (const auto failure = Reach(CopyOf(event).mark)) throw std::runtime_error(*failure);
      });
    }
    const StreamPtr queue = ResolveStream(stream);
    Require((record.flags & ACL_EVENT_SYNC) != 0, ACL_ERROR_RT_PARAM_INVALID,
            "the event lacks ACL_EVENT_SYNC");
    Require(record.context->device == DeviceOf(queue), ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
            "the event is of another device");
    EnqueueWait(queue, record.mark);
  });
}

aclError aclrtSynchronizeEvent(aclrtEvent event) {
  return Call(__func__, [&] { Synchronize({CopyOf(event).mark}); });
}

// Polling must end, so the work is done once it has been reported as pending.
aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  return Call(__func__, [&] {
    CurrentContext();
    const Mark mark = CopyOf(event).mark;
    Out(status) =
        IsReached(mark) ? ACL_EVENT_RECORDED_STATUS_COMPLETE : ACL_EVENT_RECORDED_STATUS_NOT_READY;
    if (const auto failure = Reach(mark)) throw Refusal(ACL_ERROR_RT_AICORE_EXCEPTION, *failure);
  });
}

aclError aclrtEventElapsedTime(float* ms, aclrtEvent startEvent, aclrtEvent endEvent) {
  return Call(__func__, [&] {
    CurrentContext();
    const auto time_of = [](const Event& event) {
      Require((event.flags & ACL_EVENT_TIME_LINE) != 0 && event.time && IsReached(event.mark),
              ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID, "the event has no timestamp");
      return *event.time;
    };
    const auto elapsed = time_of(CopyOf(endEvent)) - time_of(CopyOf(startEvent));
    Out(ms) = std::chrono::duration<float, std::milli>(elapsed).count();
  });
}
