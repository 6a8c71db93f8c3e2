// What the other CANN stand-ins need from that of libascendcl. Call these inside `standin::Call`:
// they throw a `standin::Refusal` with ACL's code, and aclGetRecentErrMsg gives its text.
#pragma once

#include <acl/acl.h>

#include "standin/core.h"

namespace standin::acl {

// Refuses on a thread that has no context.
int CurrentDevice();

// Null is the current context's default stream. Refuses a stream of another context.
StreamPtr ResolveStream(aclrtStream stream);

inline void Require(bool holds, int code, const char* rule) {
  if (!holds) throw Refusal(code, rule);
}

}  // namespace standin::acl
