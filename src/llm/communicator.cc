#include "llm/communicator.h"

#include <numeric>

namespace infini::llm {
namespace {

void CheckCollective(infinicclResult_t result, infinicclComm_t handle) {
  if (result != infinicclSuccess) throw Error(Error::Kind::kRuntime, infinicclGetLastError(handle));
}

infinicclDataType_t CollectiveType(const Tensor& activations) {
  if (activations.dtype() == DataType::kFloat16) return infinicclFloat16;
  if (activations.dtype() == DataType::kBFloat16) return infinicclBFloat16;
  return infinicclFloat32;
}

}  // namespace

Communicator::Communicator(infinicclComm_t handle, std::size_t rank, std::size_t size)
    : handle_(handle, infinicclCommDestroy), rank_(rank), size_(size) {}

std::vector<Communicator> Communicator::ForDevices(Device first, std::size_t size) {
  std::vector<infinicclComm_t> handles(size, nullptr);
  if (size > 1) {
    std::vector<int> indices(size);
    std::iota(indices.begin(), indices.end(), first.index());
    const DeviceScope scope(first);
    CheckCollective(infinicclCommInitAll(handles.data(), static_cast<int>(size), indices.data()),
                    nullptr);
  }
  std::vector<Communicator> communicators;
  communicators.reserve(size);
  for (std::size_t rank = 0; rank < size; ++rank) {
    communicators.push_back({handles[rank], rank, size});
  }
  return communicators;
}

void Communicator::AllReduce(const Tensor& tensor, const Queue& queue) const {
  if (size_ == 1) return;
  CheckCollective(
      infinicclAllReduce(tensor.data(), tensor.data(), tensor.numel(), CollectiveType(tensor),
                         infinicclSum, handle_.get(), queue.stream()),
      handle_.get());
}

void Communicator::AllGather(const Tensor& whole, const Queue& queue) const {
  if (size_ == 1) return;
  const Tensor own = Narrow(whole, 0, rank_, 1);
  CheckCollective(infinicclAllGather(own.data(), whole.data(), own.numel(), CollectiveType(whole),
                                     handle_.get(), queue.stream()),
                  handle_.get());
}

void Communicator::Abort() {
  if (handle_) infinicclCommAbort(handle_.release());
}

}  // namespace infini::llm
