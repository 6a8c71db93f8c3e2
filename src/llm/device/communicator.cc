#include "llm/device/communicator.h"

#include <cstdint>
#include <numeric>

#include "ccl/job.h"
#include "llm/device/views.h"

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

Communicator::Communicator(infinicclComm_t handle, Device device, std::size_t rank,
                           std::size_t size)
    : handle_(handle, infinicclCommDestroy), device_(device), rank_(rank), size_(size) {}

std::vector<Communicator> Communicator::ForDevices(Device first, std::size_t size) {
  std::vector<infinicclComm_t> handles(size, nullptr);
  std::vector<Communicator> communicators;
  communicators.reserve(size);
  if (size > 1) {
    std::vector<int> indices(size);
    std::iota(indices.begin(), indices.end(), first.index());
    const PlatformScope scope(first.type());
    CheckCollective(infinicclCommInitAll(handles.data(), static_cast<int>(size), indices.data()),
                    nullptr);
    if (handles.back() == nullptr) {
      int rank = 0;
      CheckCollective(infinicclCommUserRank(handles.front(), &rank), handles.front());
      communicators.push_back(
          {handles.front(), CurrentDevice(), static_cast<std::size_t>(rank), size});
      return communicators;
    }
  }
  const auto lockstep =
      size > 1 && first.type() != kHost.type() ? std::make_shared<Lockstep>(size) : nullptr;
  for (std::size_t rank = 0; rank < size; ++rank) {
    const Device device(first.type(), first.index() + static_cast<int>(rank));
    communicators.push_back({handles[rank], device, rank, size});
    communicators.back().lockstep_ = lockstep;
  }
  return communicators;
}

Communicator Communicator::ForPartOfJob(Device device, std::size_t size) {
  const auto rank = static_cast<std::size_t>(ccl::StartJob().rank) % size;
  return {size > 1 ? ccl::JoinPartOfJob(static_cast<int>(size), device) : nullptr, device, rank,
          size};
}

void Communicator::AllReduce(const Tensor& tensor, const Queue& queue) const {
  if (size_ == 1) return;
  const auto reduce = [&] {
    CheckCollective(
        infinicclAllReduce(tensor.data(), tensor.data(), tensor.numel(), CollectiveType(tensor),
                           infinicclSum, handle_.get(), queue.stream()),
        handle_.get());
  };
  queue.Timed("AllReduce", [&] { InLockstep(queue, reduce); });
}

void Communicator::AllGather(const Tensor& whole, const Queue& queue) const {
  if (size_ == 1) return;
  const Tensor own = Narrow(whole, 0, rank_, 1);
  const auto gather = [&] {
    CheckCollective(infinicclAllGather(own.data(), whole.data(), own.numel(), CollectiveType(whole),
                                       handle_.get(), queue.stream()),
                    handle_.get());
  };
  queue.Timed("AllGather", [&] { InLockstep(queue, gather); });
}

void Communicator::Broadcast(void* data, std::size_t size, void* stream) const {
  if (size_ == 1) return;
  CheckCollective(infinicclBcast(data, size, infinicclUInt8, 0, handle_.get(), stream),
                  handle_.get());
}

bool Communicator::All(bool holds, void* stream) const {
  std::int32_t dissenters = holds ? 0 : 1;
  CheckCollective(infinicclAllReduce(&dissenters, &dissenters, 1, infinicclInt32, infinicclSum,
                                     handle_.get(), stream),
                  handle_.get());
  return dissenters == 0;
}

void Communicator::GatherBytes(const void* own, void* all, std::size_t size, void* stream) const {
  CheckCollective(infinicclAllGather(own, all, size, infinicclUInt8, handle_.get(), stream),
                  handle_.get());
}

void Communicator::Abort() {
  if (lockstep_) lockstep_->Break();
  if (handle_) infinicclCommAbort(handle_.release());
}

std::string ShareWithJob(std::string text) {
  int processes = 0;
  CheckCollective(infinicclGetSize(&processes), nullptr);
  const std::vector<Communicator> own = Communicator::ForDevices(kHost, processes);
  std::size_t size = text.size();
  own.front().Broadcast(&size, sizeof(size), nullptr);
  text.resize(size);
  own.front().Broadcast(text.data(), size, nullptr);
  return text;
}

}  // namespace infini::llm
