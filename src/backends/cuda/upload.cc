#include "backends/cuda/upload.h"

#include "backends/cuda/runtime.h"
#include "runtime/pinned_uploads.h"

namespace infini::gpu {

bool TryUpload(const std::vector<char>& bytes, void* to, const rt::Launch& launch) {
  if (Runtime().IsCapturing(launch.stream())) return false;
  static auto* uploads = new rt::PinnedUploads(Runtime());
  uploads->Queue(to, std::as_bytes(std::span(bytes)), launch);
  return true;
}

}  // namespace infini::gpu
