#include "backends/ascend/operators/upload.h"

#include "backends/ascend/runtime.h"
#include "runtime/pinned_uploads.h"

namespace infini::ascend {

Tensor Upload(Steps& steps, std::span<const std::int32_t> words) {
  static auto* uploads = new rt::PinnedUploads(Runtime());
  Tensor out = steps.Temp({words.size()}, DataType::kInt32);
  uploads->Queue(out.data(), std::as_bytes(words), steps.launch());
  return out;
}

}  // namespace infini::ascend
