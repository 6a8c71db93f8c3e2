// Capture, and graphs.
#include <utility>

#include "state.h"

namespace standin::gpu {
namespace {

struct Graph {
  int device;
  std::vector<Step> steps;
};

thread_local int thread_mode = kGlobal;

Handles<Graph>& Graphs() {
  static auto* graphs = new Handles<Graph>("graphs");
  return *graphs;
}

Handles<Graph>& Executables() {
  static auto* graphs = new Handles<Graph>("executable graphs");
  return *graphs;
}

void RequireMode(int mode) {
  Require(mode >= kGlobal && mode <= kRelaxed, kInvalidValue, "not a capture mode");
}

}  // namespace

void Spoil(Capture& capture, int code, const char* rule) {
  capture.is_spoiled = true;
  throw Refusal(code, rule);
}

void RequireNoCapture() {
  if (thread_mode == kRelaxed) return;
  const std::scoped_lock lock(StateMutex());
  for (const auto& [handle, state] : Streams().all) {
    if (!state.capture) continue;
    Capture& capture = *state.capture;
    if (capture.thread == std::this_thread::get_id()
            ? capture.mode != kRelaxed
            : capture.mode == kGlobal && thread_mode == kGlobal) {
      Spoil(capture, kCaptureUnsupported, "operation not permitted when stream is capturing");
    }
  }
}

int ExchangeCaptureMode(int mode) {
  RequireMode(mode);
  return std::exchange(thread_mode, mode);
}

int CaptureStatus(void* stream) {
  const std::scoped_lock lock(StateMutex());
  for (const auto& [handle, other] : Streams().all) {
    Require(stream != nullptr || !other.capture || !other.is_blocking ||
                DeviceOf(other.queue) != CurrentDevice(),
            kCaptureImplicit, "the legacy stream was used during a capture");
  }
  const auto capture = StateOf(stream).capture;
  if (!capture) return 0;
  return capture->is_spoiled ? 2 : 1;
}

bool IsCapturing(void* stream) {
  const std::scoped_lock lock(StateMutex());
  return StateOf(stream).capture != nullptr;
}

void BeginCapture(void* stream, int mode) {
  const std::scoped_lock lock(StateMutex());
  RequireMode(mode);
  Require(stream != nullptr, kCaptureUnsupported, "the legacy stream cannot be captured");
  Require(!IsCapturing(stream), kIllegalState, "the stream is capturing already");
  StateOf(stream).capture = std::make_shared<Capture>(Capture{stream, mode});
  Count(StateOf(stream).is_blocking ? "blocking captures" : "non-blocking captures");
}

void* EndCapture(void* stream) {
  const std::scoped_lock lock(StateMutex());
  const auto capture = StateOf(stream).capture;
  Require(capture && capture->origin == stream, kIllegalState, "the stream began no capture");
  Require(capture->mode == kRelaxed || capture->thread == std::this_thread::get_id(),
          kCaptureWrongThread, "another thread began the capture");
  bool is_joined = true;
  for (auto& [handle, state] : Streams().all) {
    if (state.capture != capture) continue;
    state.capture = nullptr;
    if (std::exchange(state.is_unjoined, false) && handle != stream) is_joined = false;
  }
  capture->has_ended = true;
  Graph graph = {DeviceOfStream(stream), std::exchange(capture->steps, {})};
  Require(!capture->is_spoiled, kCaptureInvalidated, "a call failed during the capture");
  Require(is_joined, kCaptureUnjoined, "a stream has not rejoined the capture");
  Count("graph nodes", std::ssize(graph.steps));
  return Graphs().Add(std::move(graph));
}

void* InstantiateGraph(void* graph) { return Executables().Add(Graphs()[graph]); }

void LaunchGraph(void* executable, void* stream) {
  const Graph& graph = Executables()[executable];
  Require(graph.device == DeviceOfStream(stream), kInvalidValue, "the graph is of another device");
  Require(!IsCapturing(stream), kCaptureUnsupported, "a graph was launched during a capture");
  Count("graph launches");
  SubmitStep(stream, [&graph](const StreamPtr& queue) {
    for (const Step& step : graph.steps) step(queue);
  });
}

void DestroyGraph(void* graph) { Graphs().Take(graph); }
void DestroyExecutable(void* executable) { Executables().Take(executable); }

}  // namespace standin::gpu
