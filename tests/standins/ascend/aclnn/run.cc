// The second phase, which is the same for every operator.
#include "arguments.h"
#include "standin_acl.h"

namespace standin::aclnn {
namespace {

void Launch(const std::string& function, void* workspace, uint64_t size,
            const aclOpExecutor& executor, aclrtStream stream) {
  Expect(executor.planner == function + "GetWorkspaceSize", "the executor is another operator's");
  Expect(executor.device == acl::CurrentDevice(), "the executor is another device's");
  for (const Use& use : executor.tensors) {
    Expect(RequireLive(use.handle, "a tensor") == use.serial, "a tensor has been destroyed");
  }
  const uint64_t needed = executor.workspace_size;
  Require(size >= needed, "the workspace is too small");
  Require(needed == 0 || workspace != nullptr, "the workspace is null", kNullArgument);
  Require(needed == 0 || reinterpret_cast<uintptr_t>(workspace) % 32 == 0,
          "the workspace must be aligned to 32 bytes");
  acl::Submit(stream, WithWorkspace(function, workspace, needed, executor.device, executor.work),
              /*is_operator=*/true);
}

// The executor is used up even if the call fails.
aclnnStatus Run(const char* function, void* workspace, uint64_t size, aclOpExecutor* executor,
                aclrtStream stream) {
  const aclnnStatus status = Call(function, [&] {
    RequireLive(executor, "executor");
    Launch(function, workspace, size, *executor, stream);
  });
  if (IsLive(executor) && !executor->repeatable) delete executor;
  return status;
}

}  // namespace
}  // namespace standin::aclnn

#define SECOND_PHASE(Name)                                                         \
  aclnnStatus aclnn##Name(void* workspace, uint64_t size, aclOpExecutor* executor, \
                          aclrtStream stream) {                                    \
    return standin::aclnn::Run(__func__, workspace, size, executor, stream);       \
  }

ACLNN_OPERATORS(SECOND_PHASE)
