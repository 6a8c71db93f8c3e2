#include "backends/cambricon/error.h"

#include "runtime/fail.h"

namespace infini::cambricon {
namespace {

Error::Kind KindOf(cnrtRet_t code) {
  switch (code) {
    case cnrtErrorNoMem:
    case cnrtErrorSysNoMem:
      return Error::Kind::kOutOfMemory;
    case cnrtErrorNotSupport:
      return Error::Kind::kNotSupported;
    case cnrtErrorArgsInvalid:
    case cnrtErrorDeviceInvalid:
    case cnrtErrorInvalidResourceHandle:
    case cnrtErrorDevice:
      return Error::Kind::kInvalidValue;
    default:
      return Error::Kind::kRuntime;
  }
}

const char* OrUnknown(const char* text) { return text == nullptr ? "unknown" : text; }

}  // namespace

void CheckCnrt(cnrtRet_t code, std::string_view call) {
  if (Succeeded(code)) return;
  Fail(KindOf(code), call, " failed with ", OrUnknown(cnrtGetErrorName(code)), ": ",
       OrUnknown(cnrtGetErrorStr(code)));
}

bool Succeeded(cnrtRet_t code) {
  if (code != cnrtSuccess) cnrtGetLastError();
  return code == cnrtSuccess;
}

}  // namespace infini::cambricon
