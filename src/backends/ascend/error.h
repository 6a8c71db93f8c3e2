// Turns CANN's result codes into `infini::Error`.
#pragma once

#include <string_view>

#include "infini/error.h"

namespace infini::ascend {

// Throws "<call> failed with code <code>: <CANN's own text>".
[[noreturn]] void FailCall(Error::Kind kind, std::string_view call, int code);

// The kind of an ACL or aclnn code. HCCL's codes are another family.
Error::Kind KindOf(int code);

inline void Check(int code, std::string_view call) {
  if (code != 0) FailCall(KindOf(code), call, code);
}

// For a call whose failure is an answer. Drops its text, which CANN would add to the next error's.
bool Succeeded(int code);

}  // namespace infini::ascend

#define INFINI_ACL(function, ...) ::infini::ascend::Check(function(__VA_ARGS__), #function)
