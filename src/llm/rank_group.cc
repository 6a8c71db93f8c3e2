#include "llm/rank_group.h"

#include <utility>

namespace infini::llm {
namespace {

// A lone rank on the host always uses the caller's.
std::size_t ThreadCount(const std::vector<Communicator>& communicators) {
  const bool on_host = communicators.front().device().type() == kHost.type();
  return communicators.size() == 1 && on_host ? 0 : communicators.size();
}

}  // namespace

RankGroup::RankGroup(std::vector<Communicator> communicators)
    : communicators_(std::move(communicators)),
      ranks_(communicators_.size()),
      threads_(ThreadCount(communicators_)) {}

RankGroup::~RankGroup() {
  try {
    OnDevices([&](std::size_t index) { ranks_[index].reset(); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): a device that is lost has nothing to give back.
  }
}

void RankGroup::Populate(const Architecture& architecture, const StoredTensors& stored,
                         DataType dtype) {
  OnDevices([&](std::size_t index) {
    ranks_[index] = std::make_unique<Rank>(architecture, stored, communicators_[index].device(),
                                           dtype, communicators_[index]);
  });
}

void RankGroup::RunApart(const Job& job) {
  OnDevices([&](std::size_t index) { job(*ranks_[index], index == 0); });
}

void RankGroup::RunTogether(const Job& job) {
  if (aborted_) {
    throw Error(Error::Kind::kRuntime, "a rank of this model has failed; load the model again");
  }
  aborted_ = size() > 1;
  OnDevices([&](std::size_t index) { job(*ranks_[index], index == 0); },
            [&](std::size_t index) { Abort(index); });
  aborted_ = false;
}

void RankGroup::OnDevices(const RankThreads::Job& job, const RankThreads::Job& on_failure) {
  const RankThreads::Job on_device = [&](std::size_t index) {
    const Device device = communicators_[index].device();
    const PlatformScope scope(device.type());
    Check(rt::runtime::SetDevice(device.index()));
    job(index);
  };
  if (threads_.empty() || CallerHasDevice()) {
    RankThreads::RunHere(on_device, on_failure);
  } else {
    threads_.Run(on_device, on_failure);
  }
}

// A lone rank then needs no thread to keep the caller's device as it is.
bool RankGroup::CallerHasDevice() const {
  if (communicators_.size() > 1) return false;
  const Device device = communicators_.front().device();
  const PlatformScope scope(device.type());
  return CurrentDevice() == device;
}

void RankGroup::Abort(std::size_t index) {
  const PlatformScope scope(communicators_[index].device().type());
  // A vendor's library may not let go of a communicator while a graph holds one of its calls.
  for (const std::unique_ptr<Rank>& rank : ranks_) rank->graphs().Clear();
  communicators_[index].Abort();
}

}  // namespace infini::llm
