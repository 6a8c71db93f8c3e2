#include "backends/cuda/error.h"

#include "runtime/fail.h"

namespace infini::gpu {
namespace {

Error::Kind KindOf(Status status) {
  switch (status) {
    case GPU_API(ErrorMemoryAllocation):
      return Error::Kind::kOutOfMemory;
    case GPU_API(ErrorNotSupported):
      return Error::Kind::kNotSupported;
    case GPU_API(ErrorInvalidValue):
    case GPU_API(ErrorInvalidDevice):
    case GPU_API(ErrorInvalidResourceHandle):
      return Error::Kind::kInvalidValue;
    default:
      return Error::Kind::kRuntime;
  }
}

void ForgetLastError() { static_cast<void>(GPU_API(GetLastError)()); }

}  // namespace

void FailCall(Status status, std::string_view call) {
  ForgetLastError();
  Fail(KindOf(status), call, " failed with ", GPU_API(GetErrorName)(status), ": ",
       GPU_API(GetErrorString)(status));
}

bool Succeeded(Status status) {
  if (status != GPU_API(Success)) ForgetLastError();
  return status == GPU_API(Success);
}

}  // namespace infini::gpu
