#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "infiniccl/infiniccl.h"
#include "llm/device.h"

namespace infini::llm {

// One rank's link to the others. A lone rank needs none, and its collectives do nothing.
class Communicator {
 public:
  // One for each of `size` consecutive devices in this process.
  static std::vector<Communicator> ForDevices(Device first, std::size_t size);

  std::size_t rank() const { return rank_; }
  std::size_t size() const { return size_; }

  // Sums a dense tensor in place.
  void AllReduce(const Tensor& tensor, const Queue& queue) const;

  // `whole` is dense, with an entry for each rank on its first axis; this rank's is filled in.
  void AllGather(const Tensor& whole, const Queue& queue) const;

  // Makes the other ranks' collectives fail, where they would wait for this one.
  void Abort();

 private:
  Communicator(infinicclComm_t handle, std::size_t rank, std::size_t size);

  std::unique_ptr<void, decltype(&infinicclCommDestroy)> handle_;
  std::size_t rank_;
  std::size_t size_;
};

}  // namespace infini::llm
