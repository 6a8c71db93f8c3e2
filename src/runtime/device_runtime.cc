#include "runtime/device_runtime.h"

#include "runtime/fail.h"

namespace infini::rt {
namespace {

[[noreturn]] void FailNoGraphs() {
  Fail(Error::Kind::kNotSupported, "this platform has no graphs");
}

}  // namespace

void DeviceRuntime::BeginCapture(Stream, runtime::StreamCaptureMode) { FailNoGraphs(); }
runtime::Graph DeviceRuntime::EndCapture(Stream) { FailNoGraphs(); }
runtime::GraphExec DeviceRuntime::InstantiateGraph(runtime::Graph) { FailNoGraphs(); }
void DeviceRuntime::LaunchGraph(runtime::GraphExec, Stream) { FailNoGraphs(); }
void DeviceRuntime::DestroyGraph(runtime::Graph) { FailNoGraphs(); }
void DeviceRuntime::DestroyGraphExec(runtime::GraphExec) { FailNoGraphs(); }

}  // namespace infini::rt
