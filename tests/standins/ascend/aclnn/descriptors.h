// What aclnn's opaque handles hold.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "aclnn/acl_meta.h"
#include "standin/array.h"
#include "standin/core.h"
#include "standin/handles.h"
#include "standin/operands.h"

namespace standin::aclnn {

inline constexpr aclnnStatus kNullArgument = 161001;
inline constexpr aclnnStatus kInvalidArgument = 161002;
inline constexpr aclnnStatus kTilingRefused = 561002;
// What an operator that is built from others answers when one of those refuses.
inline constexpr aclnnStatus kStepRefused = 561103;

// Returns the serial number. Null is refused, and a destroyed handle is a fault.
uint64_t RequireLive(const Handle* handle, const char* name);

Type ToType(aclDataType dtype);

struct Use {
  const Handle* handle;
  uint64_t serial;
};

}  // namespace standin::aclnn

struct aclTensor : standin::Handle {
  standin::Array array;
  void* storage;
  int64_t storage_bytes;
};

struct aclScalar : standin::Handle {
  standin::Value value;
};

struct aclIntArray : standin::Handle {
  standin::Shape values;
};

struct aclTensorList : standin::Handle {
  std::vector<const aclTensor*> tensors;
};

struct aclOpExecutor : standin::Handle {
  std::string planner;
  int device;
  uint64_t workspace_size;
  std::vector<standin::aclnn::Use> tensors;
  standin::Work work;
  bool repeatable;
};
