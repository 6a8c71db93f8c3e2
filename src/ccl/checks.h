// The checks of the callers' arguments. Each throws `infini::Error`.
#pragma once

#include <vector>

#include "ccl/call.h"
#include "ccl/transport.h"
#include "infiniccl/data_type.h"

namespace infini::ccl {

rt::DataType CheckedDataType(infinicclDataType_t datatype);
Reduction CheckedReduction(infinicclRedOp_t op);
void CheckCall(const Call& call, int rank, int ranks);
void CheckRankCount(const char* name, int ranks);

template <typename T>
T& Pointee(const char* name, T* pointer) {
  if (pointer == nullptr) FailValue(name, " must not be null");
  return *pointer;
}

// The devices of a new group, on this thread's current platform.
std::vector<rt::Device> CheckedDevices(int ndev, const int* devlist);

INFINI_EXPORT Options OptionsFromEnvironment();

}  // namespace infini::ccl
