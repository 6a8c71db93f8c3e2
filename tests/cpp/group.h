#pragma once

#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "infiniccl/infiniccl.h"
#include "support.h"

namespace infini::test {

inline testing::AssertionResult Succeeds(infinicclResult_t result) {
  if (result == infinicclSuccess) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << infinicclGetErrorString(result) << ": " << infinicclGetLastError(nullptr);
}

inline testing::AssertionResult Fails(infinicclResult_t result, infinicclResult_t expected,
                                      std::string_view part) {
  if (result == expected) return Contains(infinicclGetLastError(nullptr), part);
  return testing::AssertionFailure() << "another result. " << Succeeds(result).message();
}

inline testing::AssertionResult Invalid(infinicclResult_t result, std::string_view part) {
  return Fails(result, infinicclInvalidArgument, part);
}

class ScopedTimeout {
 public:
  explicit ScopedTimeout(const char* seconds) { setenv("INFINI_CCL_TIMEOUT", seconds, 1); }
  ~ScopedTimeout() { unsetenv("INFINI_CCL_TIMEOUT"); }
};

// Long enough for a waiting rank to fall asleep.
inline void Linger(int milliseconds = 20) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

inline infinicclUniqueId NewId() {
  rt::set_runtime_device_type(rt::Device::Type::kCpu);
  infinicclUniqueId id{};
  EXPECT_TRUE(Succeeds(infinicclGetUniqueId(&id)));
  return id;
}

inline infinicclResult_t TryJoin(infinicclComm_t* comm, int ranks, const infinicclUniqueId& id,
                                 int rank) {
  rt::set_runtime_device_type(rt::Device::Type::kCpu);
  return infinicclCommInitRank(comm, ranks, id, rank);
}

inline infinicclComm_t Joined(int ranks, const infinicclUniqueId& id, int rank) {
  infinicclComm_t comm = nullptr;
  EXPECT_TRUE(Succeeds(TryJoin(&comm, ranks, id, rank)));
  return comm;
}

// CPU ranks for one test. Those that it has not released itself are released at its end.
class Group {
 public:
  explicit Group(int ranks) : comms_(ranks) {
    rt::set_runtime_device_type(rt::Device::Type::kCpu);
    if (infinicclCommInitAll(comms_.data(), ranks, nullptr) != infinicclSuccess) {
      throw std::runtime_error(infinicclGetLastError(nullptr));
    }
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    for (infinicclComm_t comm : comms_) infinicclCommAbort(comm);
  }

  infinicclComm_t operator[](int rank) const { return comms_[rank]; }

  infinicclResult_t Sum(int rank, float* values, std::size_t count = 1) const {
    return infinicclAllReduce(values, values, count, infinicclFloat, infinicclSum, comms_[rank],
                              nullptr);
  }

 private:
  std::vector<infinicclComm_t> comms_;
};

}  // namespace infini::test
