#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "infiniccl/infiniccl.h"
#include "llm/device/device.h"
#include "llm/device/lockstep.h"

namespace infini::llm {

// One rank's link to the others. A lone rank needs none, and its collectives do nothing.
class Communicator {
 public:
  // One for each of `size` consecutive devices in this process. In a job of `size` processes it is
  // just one, and those of a host take consecutive devices.
  static std::vector<Communicator> ForDevices(Device first, std::size_t size);

  // In a job, that of this process among `size` consecutive ones. `device` must be current.
  static Communicator ForPartOfJob(Device device, std::size_t size);

  Device device() const { return device_; }
  std::size_t rank() const { return rank_; }
  std::size_t size() const { return size_; }

  // Calls `work`, which queues collectives, while the other accelerators' threads of this process
  // do nothing else. Allocating, making a library's handle or loading a kernel may wait for every
  // GPU, and would never end if one of those were in a collective that this rank has yet to join.
  template <typename Work>
  void InLockstep(const Queue& queue, const Work& work) const {
    if (!lockstep_ || queue.is_recording()) return work();
    lockstep_->Meet();
    work();
    lockstep_->Meet();
  }

  // Sums a dense tensor in place.
  void AllReduce(const Tensor& tensor, const Queue& queue) const;

  // `whole` is dense, with an entry for each rank on its first axis; this rank's is filled in.
  void AllGather(const Tensor& whole, const Queue& queue) const;

  // Gives every rank the bytes that rank 0 has in host memory.
  void Broadcast(void* data, std::size_t size, void* stream) const;

  // Whether `holds` is true in every process of a job.
  bool All(bool holds, void* stream) const;

  // The value of each process of a job, by rank.
  template <typename T>
  std::vector<T> Collect(const T& own, void* stream) const {
    std::vector<T> all(size_);
    GatherBytes(&own, all.data(), sizeof(T), stream);
    return all;
  }

  // Makes the other ranks' collectives fail, where they would wait for this one.
  void Abort();

  // Destroys the link ahead of this object, from a thread that has its device.
  void Close() { handle_.reset(); }

 private:
  Communicator(infinicclComm_t handle, Device device, std::size_t rank, std::size_t size);

  void GatherBytes(const void* own, void* all, std::size_t size, void* stream) const;

  std::unique_ptr<void, decltype(&infinicclCommDestroy)> handle_;
  Device device_;
  std::size_t rank_;
  std::size_t size_;
  std::shared_ptr<Lockstep> lockstep_;
};

// Gives each process of a job the text of its first. All of them call it.
std::string ShareWithJob(std::string text);

}  // namespace infini::llm
