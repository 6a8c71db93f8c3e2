#include "llm/rank_group.h"

#include <utility>

namespace infini::llm {

RankGroup::RankGroup(std::vector<Communicator> communicators)
    : communicators_(std::move(communicators)),
      ranks_(communicators_.size()),
      threads_(communicators_.size()) {}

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
            [&](std::size_t index) { communicators_[index].Abort(); });
  aborted_ = false;
}

void RankGroup::OnDevices(const RankThreads::Job& job, const RankThreads::Job& on_failure) {
  threads_.Run(
      [&](std::size_t index) {
        const DeviceScope scope(communicators_[index].device());
        job(index);
      },
      on_failure);
}

}  // namespace infini::llm
