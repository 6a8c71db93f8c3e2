// The descriptors of aclnn, declared from CANN's documents.
#pragma once

#include <cstdint>

#include "acl/acl_base.h"

struct aclIntArray;
struct aclOpExecutor;
struct aclScalar;
struct aclTensor;
struct aclTensorList;

using aclnnStatus = int32_t;

#pragma GCC visibility push(default)
extern "C" {

aclTensor* aclCreateTensor(const int64_t* view_dims, uint64_t view_rank, aclDataType dtype,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storage_dims, uint64_t storage_rank, void* data);
aclScalar* aclCreateScalar(void* value, aclDataType dtype);
aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t size);
aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t size);

aclnnStatus aclDestroyTensor(const aclTensor* tensor);
aclnnStatus aclDestroyScalar(const aclScalar* scalar);
aclnnStatus aclDestroyIntArray(const aclIntArray* array);
aclnnStatus aclDestroyTensorList(const aclTensorList* list);

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

}  // extern "C"
#pragma GCC visibility pop
