#pragma once

#include <cstdint>
#include <vector>

#include "infini/export.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"

namespace infini::rt {

// What an engine must know to use a device well without naming it.
struct Capabilities {
  // The dtypes that the device's operators serve.
  std::vector<DataType> dtypes;
  // Tokens per block that suit its paged attention.
  std::int64_t kv_block_size = 0;
  // Whether streams can be captured into graphs.
  bool graphs = false;
  // Whether attention wants its sequence lengths in CPU tensors.
  bool lengths_on_host = false;
  // Whether 16-bit activations would only add rounding, and no speed.
  bool prefers_float32 = false;
  // Whether each launch of a graph reads the `key_counts` of `paged_attention` from pinned memory.
  bool graphs_reread_lengths = false;
};

// Loads the platform's backend if need be; throws where it is absent or cannot be loaded.
INFINI_EXPORT Capabilities GetCapabilities(Device device);

}  // namespace infini::rt
