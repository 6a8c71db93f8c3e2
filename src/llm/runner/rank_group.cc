#include "llm/runner/rank_group.h"

#include <future>
#include <string>
#include <utility>

#include "llm/device/memory.h"

namespace infini::llm {
namespace {

bool IsCurrent(Device device) {
  const PlatformScope scope(device.type());
  return CurrentDevice() == device;
}

Device After(Device first, std::size_t count) {
  return {first.type(), first.index() + static_cast<int>(count)};
}

// Connecting visits each device and returns to the thread's own, which must not be a stranger.
template <typename Work>
auto From(Device device, const Work& work) {
  const auto on_device = [&] {
    const PlatformScope scope(device.type());
    Check(rt::runtime::SetDevice(device.index()));
    return work();
  };
  if (device.type() == kHost.type() || IsCurrent(device)) return on_device();
  return std::async(std::launch::async, on_device).get();
}

std::vector<Communicator> Connect(Device first, Layout layout) {
  std::vector<Communicator> all;
  const Launch launch = layout.pp > 1 ? CurrentLaunch() : Launch{1, 1, 0};
  if (launch.processes > 1) {
    const Device own = After(first, launch.place_on_host);
    all.push_back(From(own, [&] { return Communicator::ForPartOfJob(own, layout.tp); }));
    return all;
  }
  for (std::size_t stage = 0; stage < layout.pp; ++stage) {
    const Device device = After(first, stage * layout.tp);
    const auto connect = [&] { return Communicator::ForDevices(device, layout.tp); };
    for (Communicator& each : From(device, connect)) all.push_back(std::move(each));
  }
  return all;
}

// A lone rank on the host always uses the caller's.
std::size_t ThreadCount(const std::vector<Communicator>& communicators) {
  const bool on_host = communicators.front().device().type() == kHost.type();
  return communicators.size() == 1 && on_host ? 0 : communicators.size();
}

}  // namespace

RankGroup::RankGroup(Device first, Layout layout, const std::vector<rt::NumaNode>& nodes)
    : layout_(layout),
      communicators_(Connect(first, layout)),
      ranks_(communicators_.size()),
      threads_(ThreadCount(communicators_)) {
  if (layout.pp > 1 && SpansProcesses()) {
    whole_job_ = std::move(Communicator::ForDevices(kHost, layout.ranks()).front());
    mailboxes_.push_back(JobMailbox());
  } else if (layout.pp > 1) {
    mailboxes_ = LocalMailboxes(layout.ranks());
  }
  if (const Communicator* link = job()) first_ = link->rank();
  const Launch launch = SpansProcesses() ? CurrentLaunch() : Launch{1, ranks_.size(), 0};
  placements_ = OnHost() ? Place(nodes, launch.place_on_host, ranks_.size(), launch.on_host)
                         : std::vector<Placement>(ranks_.size());
}

RankGroup::~RankGroup() {
  try {
    Settle();
  } catch (...) {  // NOLINT(bugprone-empty-catch): nobody awaits those steps.
  }
  try {
    OnDevices([&](std::size_t index) { ranks_[index].reset(); });
    OnDevices([&](std::size_t index) { communicators_[index].Close(); });
  } catch (...) {  // NOLINT(bugprone-empty-catch): a device that is lost has nothing to give back.
  }
}

const Communicator* RankGroup::job() const {
  if (whole_job_) return &*whole_job_;
  return SpansProcesses() ? &communicators_.front() : nullptr;
}

Footprint RankGroup::Populate(const StackSpec& spec, const StoredTensors& stored,
                              const Formats& formats) {
  OnDevices([&](std::size_t index) {
    Mailbox* mailbox = mailboxes_.empty() ? nullptr : mailboxes_[index].get();
    ranks_[index] = std::make_unique<Rank>(
        spec, stored, formats, Seat{layout_, first_ + index, communicators_[index], mailbox});
  });
  Footprint own;
  for (const std::unique_ptr<Rank>& rank : ranks_) own += rank->footprint();
  const Footprint whole = WithOtherProcesses(own);
  if (OnHost()) RequireHostMemory(kForWeights, own.bytes, job());
  RunApart([](Rank& rank, bool /*leads*/) { rank.AllocateWeights(); });
  return whole;
}

Footprint RankGroup::WithOtherProcesses(const Footprint& own) {
  if (!SpansProcesses()) return own;
  Footprint whole;
  RunTogether([&](Rank& rank, bool /*leads*/) {
    for (const Footprint& part : job()->Collect(own, rank.queue().stream())) whole += part;
  });
  return whole;
}

void RankGroup::RunApart(const Job& job) {
  OnDevices([&](std::size_t index) { job(*ranks_[index], index == 0); });
}

void RankGroup::RunTogether(const Job& job) {
  RequireSound();
  aborted_ = layout_.ranks() > 1;
  OnDevices([&](std::size_t index) { RunAndTell(job, index); },
            [&](std::size_t index) { Abort(index); });
  aborted_ = false;
}

void RankGroup::StartTogether(Job job) {
  if (SpansProcesses()) return RunTogether(job);
  RequireSound();
  threads_.Post(
      OnDevice([this, own = std::move(job)](std::size_t index) { RunAndTell(own, index); }),
      [this](std::size_t index) { Abort(index); });
  has_started_ = true;
}

void RankGroup::WithMailbox(const std::function<void(Mailbox& mailbox)>& use) {
  if (SpansProcesses()) {
    return RunTogether([&](Rank& /*rank*/, bool /*leads*/) { use(*mailboxes_.front()); });
  }
  RequireSound();
  try {
    use(*mailboxes_.front());
  } catch (...) {
    aborted_ = true;
    // It throws the cause.
    Settle();
    throw;
  }
}

void RankGroup::RunAndTell(const Job& job, std::size_t index) {
  try {
    job(*ranks_[index], index == 0);
  } catch (const Error& error) {
    if (whole_job_)
      mailboxes_.front()->Fail("rank " + std::to_string(first_) + ": " + error.what());
    throw;
  }
}

void RankGroup::Settle() {
  if (!std::exchange(has_started_, false)) return;
  const bool was_aborted = std::exchange(aborted_, true);
  threads_.Wait();
  aborted_ = was_aborted;
}

void RankGroup::RequireSound() const {
  if (aborted_) {
    throw Error(Error::Kind::kRuntime, "a rank of this model has failed; load the model again");
  }
  RequireOwnThreads();
}

void RankGroup::RequireOwnThreads() const {
  if (!IsOrphaned()) return;
  throw Error(Error::Kind::kRuntime,
              "the model's threads did not survive a fork; load it again in this process");
}

RankThreads::Job RankGroup::OnDevice(RankThreads::Job job) {
  return [this, own = std::move(job)](std::size_t index) {
    const Device device = communicators_[index].device();
    const PlatformScope scope(device.type());
    const PlacementScope placed(placements_[index]);
    Check(rt::runtime::SetDevice(device.index()));
    own(index);
  };
}

void RankGroup::OnDevices(const RankThreads::Job& job, const RankThreads::Job& on_failure) {
  RequireOwnThreads();
  Settle();
  // A lone rank needs its thread only to leave the caller's device as it is.
  if (threads_.empty() || (ranks_.size() == 1 && IsCurrent(communicators_.front().device()))) {
    RankThreads::RunHere(OnDevice(std::cref(job)), on_failure);
  } else {
    threads_.Post(OnDevice(std::cref(job)), on_failure);
    threads_.Wait();
  }
}

void RankGroup::Abort(std::size_t index) {
  const PlatformScope scope(communicators_[index].device().type());
  // A vendor's library may not let go of a communicator while a graph holds one of its calls.
  for (const std::unique_ptr<Rank>& rank : ranks_) rank->graphs().Clear();
  communicators_[index].Abort();
  if (whole_job_) whole_job_->Abort();
  if (!mailboxes_.empty())
    mailboxes_[index]->Fail("rank " + std::to_string(first_ + index) + " failed");
}

}  // namespace infini::llm
