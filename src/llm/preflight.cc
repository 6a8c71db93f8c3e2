#include "llm/preflight.h"

#include <future>

#include "llm/memory.h"

namespace infini::llm {
namespace {

std::size_t FewestBytes(std::size_t weights, Quantization quantization) {
  if (quantization == Quantization::kInt4) return weights / 2;
  return quantization == Quantization::kInt8 ? weights : 2 * weights;
}

// Leaves the device current.
void RequireDeviceMemory(Device device, std::size_t size) {
  const PlatformScope scope(device.type());
  Check(rt::runtime::SetDevice(device.index()));
  std::size_t free = 0;
  std::size_t total = 0;
  Check(rt::runtime::MemGetInfo(&free, &total));
  if (size > free) throw DeviceMemoryShortage(size);
}

}  // namespace

void CheckLoadable(std::size_t weights, Device device, std::size_t ranks, bool in_job,
                   const WantedFormats& wanted) {
  const StoredTensor most_suitable = {.path = {},
                                      .dtype = wanted.cache.value_or(DataType::kFloat32)};
  const Formats formats = ChooseFormats(wanted, {{"0.query", most_suitable}}, device);
  const std::size_t bytes = FewestBytes(weights, formats.weights);
  if (device.type() == kHost.type()) {
    RequireHostMemory({"the model's weights need at least", kForWeights.advice},
                      in_job ? bytes / ranks : bytes, nullptr);
  } else if (!in_job) {  // A job's process learns its device as it joins.
    std::async(std::launch::async, RequireDeviceMemory, device, bytes / ranks).get();
  }
}

}  // namespace infini::llm
