#pragma once

#include <stdexcept>
#include <vector>

#include "infiniccl/infiniccl.h"
#include "support.h"

namespace infini::test {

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
