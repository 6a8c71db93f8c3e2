#include "llm/formats.h"

#include <algorithm>
#include <string>

namespace infini::llm {
namespace {

std::string NameOf(DataType dtype) { return std::string(rt::StringFromDataType(dtype)); }

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(Error::Kind::kNotSupported, message);
}

void RequireHostFloat32(const std::string& option, DataType activations, Device device) {
  if (device.type() == kHost.type() && activations == DataType::kFloat32) return;
  Refuse(option + " needs the cpu with a dtype of float32, but the model would run on " +
         device.ToString() + " in " + NameOf(activations));
}

}  // namespace

Formats ChooseFormats(const WantedFormats& wanted, const StoredTensors& stored, Device device) {
  const rt::Capabilities capabilities = rt::GetCapabilities(device);
  const DataType activations = wanted.activations.value_or(
      capabilities.prefers_float32 ? DataType::kFloat32 : stored.at("0.query").dtype);
  if (std::ranges::count(capabilities.dtypes, activations) == 0) {
    Refuse(device.ToString() + " has no " + NameOf(activations) + "; choose another dtype");
  }
  const DataType cache = wanted.cache.value_or(activations);
  if (cache != activations) {
    RequireHostFloat32("a kv_dtype of " + NameOf(cache) + ", which differs from dtype,",
                       activations, device);
  }
  if (wanted.weights != Quantization::kNone) Refuse("this build cannot quantize weights");
  return {activations, cache, wanted.weights};
}

}  // namespace infini::llm
