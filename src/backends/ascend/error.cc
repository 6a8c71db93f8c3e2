#include "backends/ascend/error.h"

#include <acl/acl.h>

#include "runtime/fail.h"

namespace infini::ascend {

void FailCall(Error::Kind kind, std::string_view call, int code) {
  const char* recent = aclGetRecentErrMsg();
  std::string_view text = recent == nullptr ? "" : recent;
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  Fail(kind, call, " failed with code ", code, text.empty() ? "" : ": ", text);
}

Error::Kind KindOf(int code) {
  switch (code) {
    case ACL_ERROR_BAD_ALLOC:
    case ACL_ERROR_RT_MEMORY_ALLOCATION:
    case ACL_ERROR_RT_DEVICE_OOM:
      return Error::Kind::kOutOfMemory;
    case ACL_ERROR_API_NOT_SUPPORT:
    case ACL_ERROR_FEATURE_UNSUPPORTED:
    case ACL_ERROR_RT_FEATURE_NOT_SUPPORT:
      return Error::Kind::kNotSupported;
    case ACL_ERROR_INVALID_PARAM:
    case ACL_ERROR_RT_PARAM_INVALID:
    case ACL_ERROR_RT_INVALID_DEVICEID:
    case ACL_ERROR_RT_STREAM_CONTEXT:
      return Error::Kind::kInvalidValue;
    default:
      return Error::Kind::kRuntime;
  }
}

bool Succeeded(int code) {
  if (code != ACL_SUCCESS) aclGetRecentErrMsg();
  return code == ACL_SUCCESS;
}

}  // namespace infini::ascend
