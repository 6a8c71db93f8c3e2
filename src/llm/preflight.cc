#include "llm/preflight.h"

#include <algorithm>
#include <future>

#include "llm/device/memory.h"

namespace infini::llm {
namespace {

std::size_t FewestBytes(CheckpointSize size, const Formats& formats) {
  // Weights that are quantised already stay so, but floats among them may yet be.
  if (size.weights == 0)
    return size.stored_bytes / (formats.weights == Quantization::kNone ? 1 : 4);
  // Each 32 quantised weights have a 16-bit scale.
  if (formats.weights == Quantization::kInt4) return size.weights / 32 * 18;
  if (formats.weights == Quantization::kInt8) return size.weights / 32 * 34;
  // Only f32 activations leave weights as they are stored.
  const std::size_t widest = formats.activations == DataType::kFloat32 ? 4 : 2;
  return std::clamp(size.stored_bytes, 2 * size.weights, widest * size.weights);
}

// Leaves the device current.
void RequireDeviceMemory(Device device, std::size_t size) {
  const PlatformScope scope(device.type());
  Check(rt::runtime::SetDevice(device.index()));
  if (size > FreeOnCurrentDevice()) throw DeviceMemoryShortage(size);
}

}  // namespace

void CheckLoadable(CheckpointSize size, Device device, std::size_t ranks, std::size_t ranks_on_host,
                   const WantedFormats& wanted) {
  const DataType most_suitable = wanted.cache.value_or(DataType::kFloat32);
  const Formats formats = ChooseFormats(wanted, most_suitable, device);
  const std::size_t bytes = FewestBytes(size, formats);
  const bool in_job = ranks_on_host > 0;
  if (device.type() == kHost.type()) {
    const Purpose purpose = {"the model's weights need at least", kForWeights.advice};
    if (in_job) RequireSharedHostMemory(purpose, bytes / ranks * std::min(ranks_on_host, ranks));
    RequireHostMemory(purpose, in_job ? bytes / ranks : bytes, nullptr);
  } else if (!in_job) {  // A job's process learns its device as it joins.
    std::async(std::launch::async, RequireDeviceMemory, device, bytes / ranks).get();
  }
}

}  // namespace infini::llm
