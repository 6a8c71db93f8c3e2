#include "ops/dispatch.h"

#include <cstdio>
#include <optional>

#include "ops/aten_operators.h"
#include "ops/operands.h"
#include "ops/slots.h"
#include "runtime/call_device.h"
#include "runtime/declined.h"
#include "runtime/environment.h"
#include "runtime/registry.h"

namespace infini::ops::detail {
namespace {

bool IsTracing() {
  static const bool tracing = [] {
    const std::string_view setting = EnvironmentText("INFINI_OPS_TRACE_CALLS");
    return !setting.empty() && setting.front() != '0';
  }();
  return tracing;
}

void Trace(const Schema& schema, Device::Type type, std::size_t slot) {
  const std::string line =
      Concat(R"([INFINI_OPS_TRACE_CALLS] {"operator_name": ")", schema.class_name,
             R"(", "device_type": ")", type, R"(", "implementation": )", slot, "}\n");
  // One write, so that lines from several ranks stay whole.
  std::fputs(line.c_str(), stderr);
}

}  // namespace

void Invoke(const Schema& schema, void* args, const Handle& handle, const Config& config,
            Mode mode) {
  InNameOf(schema, [&] {
    Operands operands(schema, args);
    const bool is_native = schema.aten == nullptr;
    if (is_native) schema.check(args);
    const Device device = operands.device();
    rt::Launch launch(device, handle.stream(), handle.workspace(),
                      handle.workspace_size_in_bytes());
    const rt::Kernel& kernel = is_native ? PickKernel(schema, args, launch, config)
                                         : PickAtenKernel(device.type(), config);
    if (mode == Mode::kPlan) {
      if (is_native) return;
      static_cast<AtenArgs*>(args)->is_plan = true;
      return kernel.run(args, launch);
    }

    operands.CheckMemory();
    if (schema.check_indices != nullptr) schema.check_indices(args);
    if (mode == Mode::kCall && IsTracing()) Trace(schema, device.type(), kernel.slot);
    // Only ATen can tell whether an empty output is the right one.
    if (is_native && !operands.HasElementsToWrite()) return;

    std::optional<rt::CallDevice> current_device;
    if (device.type() != Device::Type::kCpu) {
      current_device.emplace(rt::PlatformRuntime(device.type()), device.index());
    }
    operands.ProtectInputs(launch);
    for (const rt::Kernel* next = &kernel;;) {
      try {
        return next->run(args, launch);
      } catch (const rt::Declined& declined) {
        next = &PickNextKernel(schema, args, launch, config, *next, declined.what());
        if (mode == Mode::kCall && IsTracing()) Trace(schema, device.type(), next->slot);
      }
    }
  });
}

}  // namespace infini::ops::detail
