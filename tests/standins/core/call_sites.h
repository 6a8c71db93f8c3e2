#pragma once

namespace standin {

// True for the call that `standin_fail_new_site` has asked to fail.
bool FailsAtThisSite(const char* function);

}  // namespace standin
