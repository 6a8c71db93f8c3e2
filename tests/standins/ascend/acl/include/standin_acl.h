// What the other CANN stand-ins need from that of libascendcl. Call these inside `standin::Call`:
// they throw a `standin::Refusal` with ACL's code, and aclGetRecentErrMsg gives its text.
#pragma once

#include <acl/acl.h>

#include "standin/core.h"

namespace standin::acl {

// Refuses on a thread that has no context.
int CurrentDevice();

// Null is the current context's default stream. Refuses a stream of another context, and one that
// is being captured.
StreamPtr ResolveStream(aclrtStream stream);

// Puts something on a stream: now, or at each replay of the graph that is being captured.
using Step = std::function<void(const StreamPtr&)>;
void SubmitStep(aclrtStream stream, Step step, bool is_operator = false);

inline void Submit(aclrtStream stream, Work work, bool is_operator = false) {
  SubmitStep(
      stream, [work = std::move(work)](const StreamPtr& queue) { Enqueue(queue, work); },
      is_operator);
}

inline void Require(bool holds, int code, const char* rule) {
  if (!holds) throw Refusal(code, rule);
}

}  // namespace standin::acl
