#include "llm/weights/formats.h"

#include <algorithm>
#include <string>

namespace infini::llm {
namespace {

std::string NameOf(DataType dtype) { return std::string(rt::StringFromDataType(dtype)); }

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(Error::Kind::kNotSupported, message);
}

}  // namespace

Formats ChooseFormats(const WantedFormats& wanted, DataType stored, Device device) {
  const rt::Capabilities capabilities = rt::GetCapabilities(device);
  const DataType activations =
      wanted.activations.value_or(capabilities.prefers_float32 ? DataType::kFloat32 : stored);
  for (const DataType dtype : {activations, wanted.cache.value_or(activations)}) {
    if (std::ranges::count(capabilities.dtypes, dtype) > 0) continue;
    Refuse(device.ToString() + " has no " + NameOf(dtype) + "; choose another dtype");
  }
  const bool on_host = device.type() == kHost.type();
  if (wanted.mixed && !on_host) {
    Refuse("the dtype mixed needs the cpu, but the model would run on " + device.ToString());
  }
  const bool mixed =
      wanted.mixed || (on_host && !wanted.activations && stored != DataType::kFloat32);
  // Unlike f16, bf16 has the range of f32.
  const DataType cache = wanted.cache.value_or(mixed ? DataType::kBFloat16 : activations);
  if (cache != activations && activations != DataType::kFloat32) {
    Refuse("a kv_dtype of " + NameOf(cache) +
           " needs the same dtype, float32 or mixed, but the model would run on " +
           device.ToString() + " in " + NameOf(activations));
  }
  return {activations, cache, wanted.weights, mixed};
}

}  // namespace infini::llm
