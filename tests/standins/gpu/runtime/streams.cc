// Errors, devices and streams.
#include <cstdlib>
#include <string_view>
#include <utility>

#include "emulator/pages.h"
#include "state.h"

namespace standin::gpu {
namespace {

thread_local int current_device = 0;
thread_local void* current_context = nullptr;
thread_local int last_error = 0;
thread_local int explained_error = 0;
thread_local std::string explanation;

// Of the devices that are open.
std::map<int, StreamState>& LegacyStreams() {
  static auto* streams = new std::map<int, StreamState>;
  return *streams;
}

// Its first use opens the device.
StreamState& LegacyStream(int device) {
  StreamState& state = LegacyStreams()[device];
  if (state.queue == nullptr) {
    state.queue = NewStream(device);
    Count("contexts on device " + std::to_string(device));
  }
  return state;
}

int GetPrimaryContextState(int device, unsigned* flags, int* active) {
  const std::scoped_lock lock(StateMutex());
  *flags = 0;
  *active = LegacyStreams().contains(device) ? 1 : 0;
  return 0;
}

int GetCurrentContext(void** context) {
  *context = current_context;
  return 0;
}

// Their work goes on.
std::vector<StreamState>& DestroyedStreams() {
  static auto* streams = new std::vector<StreamState>;
  std::erase_if(*streams, [](const StreamState& state) { return IsReached(EndOf(state.queue)); });
  return *streams;
}

// All but the legacy one.
std::vector<StreamState> StreamsOf(int device) {
  std::vector<StreamState> states = DestroyedStreams();
  for (const auto& [handle, state] : Streams().all) states.push_back(state);
  std::erase_if(states, [&](const StreamState& state) { return DeviceOf(state.queue) != device; });
  return states;
}

void Follow(const StreamState& state, const StreamState& earlier) {
  if (const Mark end = EndOf(earlier.queue); !IsReached(end)) EnqueueWait(state.queue, end);
}

// The queue, once it waits for whatever the legacy stream's rules put before its next work.
StreamPtr OrderedQueue(void* stream) {
  const StreamState& state = StateOf(stream);
  const int device = DeviceOf(state.queue);
  if (stream != nullptr) {
    if (state.is_blocking) Follow(state, LegacyStream(device));
    return state.queue;
  }
  for (const StreamState& other : StreamsOf(device)) {
    if (other.capture &&
        (other.is_blocking || other.capture->thread == std::this_thread::get_id())) {
      Spoil(*other.capture, kCaptureImplicit, "the legacy stream was used during a capture");
    }
    if (other.is_blocking) Follow(state, other);
  }
  return state.queue;
}

}  // namespace

std::recursive_mutex& StateMutex() {
  static auto* mutex = new std::recursive_mutex;
  return *mutex;
}

void* NewHandle() {
  static std::uintptr_t last = 8;
  return reinterpret_cast<void*>(last += 8);  // NOLINT(performance-no-int-to-ptr)
}

Handles<StreamState>& Streams() {
  static auto* streams = new Handles<StreamState>("streams");
  return *streams;
}

StreamState& StateOf(void* stream) {
  const std::scoped_lock lock(StateMutex());
  return stream == nullptr ? LegacyStream(current_device) : Streams()[stream];
}

int RuntimeCall(const char* name, const Work& body) {
  const int code = Call(name, body);
  if (code != 0 && code != kNotReady) {
    last_error = explained_error = code;
    explanation = TakeLastMessage();
  }
  return code;
}

int LastError(bool clear) { return clear ? std::exchange(last_error, 0) : last_error; }

const char* ErrorText(int code) {
  if (code == 0) return "no error";
  return code == explained_error ? explanation.c_str() : "an earlier error";
}

int VisibleDevices(const char* variable) {
  const char* value = std::getenv(variable);
  const bool is_hidden = value != nullptr && (*value == 0 || std::string_view(value) == "-1");
  return is_hidden ? 0 : DeviceCount();
}

int CurrentDevice() { return current_device; }

void SetDevice(int device) {
  Require(device >= 0 && device < DeviceCount(), kInvalidDevice, "invalid device ordinal");
  current_device = device;
  current_context = &StateOf(nullptr);
}

void* DriverFunction(std::string_view name) {
  if (name == "cuDevicePrimaryCtxGetState") return reinterpret_cast<void*>(GetPrimaryContextState);
  return name == "cuCtxGetCurrent" ? reinterpret_cast<void*>(GetCurrentContext) : nullptr;
}

int DeviceOfStream(void* stream) { return DeviceOf(StateOf(stream).queue); }

Work OnDevice(Work work) {
  return [work = std::move(work)] {
    const DeviceAccess access;
    work();
  };
}

void SubmitStep(void* stream, Step step) {
  std::unique_lock lock(StateMutex());
  if (StreamState& state = StateOf(stream); state.capture) {
    Require(!state.capture->is_spoiled, kCaptureInvalidated, "the capture has failed");
    state.capture->steps.push_back(std::move(step));
    state.is_unjoined = true;
    return;
  }
  const StreamPtr queue = OrderedQueue(stream);
  lock.unlock();
  step(queue);
}

void Submit(void* stream, Work work) {
  SubmitStep(stream,
             [work = OnDevice(std::move(work))](const StreamPtr& queue) { Enqueue(queue, work); });
}

void Synchronize(int device, const std::vector<Mark>& marks) {
  Count("synchronizes");
  Count("synchronizes on device " + std::to_string(device));
  std::optional<std::string> failure;
  for (const Mark& mark : marks) {
    if (auto reason = Reach(mark)) failure = std::move(reason);
  }
  if (failure) throw Refusal(kLaunchFailure, *failure);
}

// The newest stream runs first, which is the order least likely to hide a missing wait.
void SynchronizeDevice(int device) {
  std::unique_lock lock(StateMutex());
  std::vector<Mark> ends = {EndOf(LegacyStream(device).queue)};
  for (const StreamState& state : StreamsOf(device)) {
    if (state.capture) Spoil(*state.capture, kCaptureUnsupported, "a wait during a capture");
    ends.insert(ends.begin(), EndOf(state.queue));
  }
  lock.unlock();
  Synchronize(device, ends);
}

void* CreateStream(unsigned flags) {
  Require(flags <= 1, kInvalidValue, "unknown flags");
  return Streams().Add({NewStream(DeviceOfStream(nullptr)), flags == 0});
}

void DestroyStream(void* stream) {
  const std::scoped_lock lock(StateMutex());
  const StreamState state = Streams().Take(stream);
  DestroyedStreams().push_back({state.queue, state.is_blocking});
}

void SynchronizeStream(void* stream) {
  std::unique_lock lock(StateMutex());
  if (const auto capture = StateOf(stream).capture) {
    Spoil(*capture, kCaptureUnsupported, "a wait during a capture");
  }
  RequireNoCapture();
  const Mark end = EndOf(stream == nullptr ? OrderedQueue(stream) : StateOf(stream).queue);
  lock.unlock();
  Synchronize(DeviceOf(end.stream), {end});
}

}  // namespace standin::gpu
