// How a model's numbers are held.
#pragma once

#include <cstdint>
#include <optional>

#include "llm/device/device.h"

namespace infini::llm {

enum class Quantization : std::uint8_t { kNone, kInt8, kInt4 };

struct WantedFormats {
  std::optional<DataType> activations;
  std::optional<DataType> cache;
  Quantization weights = Quantization::kNone;
  bool mixed = false;
};

struct Formats {
  DataType activations;
  DataType cache;
  Quantization weights;
  // The activations are f32, but products may round their inputs to bf16.
  bool mixed = false;
};

// Fills in the defaults for weights `stored` in that dtype, and throws if the device cannot do what
// is wanted.
Formats ChooseFormats(const WantedFormats& wanted, DataType stored, Device device);

}  // namespace infini::llm
