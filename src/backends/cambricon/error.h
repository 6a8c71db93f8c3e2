// Turns CNRT's result codes into `infini::Error`.
#pragma once

#include <cnrt.h>

#include <string_view>

namespace infini::cambricon {

// Throws "<call> failed with <the code's name>: <CNRT's text>". CNRT forgets the error, so that
// the next launch, ours or torch_mlu's, is not blamed for it.
void CheckCnrt(cnrtRet_t code, std::string_view call);

// For a call whose failure is an answer. CNRT forgets that too.
bool Succeeded(cnrtRet_t code);

}  // namespace infini::cambricon

#define INFINI_CNRT(function, ...) ::infini::cambricon::CheckCnrt(function(__VA_ARGS__), #function)
