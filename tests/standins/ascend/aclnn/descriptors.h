// What aclnn's opaque handles hold, and the record of those that are alive.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "aclnn/acl_meta.h"
#include "standin/array.h"
#include "standin/core.h"

namespace standin::aclnn {

inline constexpr aclnnStatus kNullArgument = 161001;
inline constexpr aclnnStatus kInvalidArgument = 161002;
inline constexpr aclnnStatus kTilingRefused = 561002;

// Counted as "live <kind>". A later handle may get its address, but never its serial number.
class Handle {
 public:
  Handle(const char* kind);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

 private:
  const char* kind_;
};

bool IsLive(const Handle* handle);
// Returns the serial number. Null is refused, and a destroyed handle is a fault.
uint64_t RequireLive(const Handle* handle, const char* name);

Type ToType(aclDataType dtype);

struct Value {
  Type type = Type::kI64;
  double real = 0;
  int64_t whole = 0;
};

struct Use {
  const Handle* handle;
  uint64_t serial;
};

}  // namespace standin::aclnn

struct aclTensor : standin::aclnn::Handle {
  standin::Array array;
  void* storage;
  int64_t storage_bytes;
};

struct aclScalar : standin::aclnn::Handle {
  standin::aclnn::Value value;
};

struct aclIntArray : standin::aclnn::Handle {
  standin::Shape values;
};

struct aclTensorList : standin::aclnn::Handle {
  std::vector<const aclTensor*> tensors;
};

struct aclOpExecutor : standin::aclnn::Handle {
  std::string planner;
  int device;
  uint64_t workspace_size;
  std::vector<standin::aclnn::Use> tensors;
  standin::Work work;
  bool repeatable;
};
