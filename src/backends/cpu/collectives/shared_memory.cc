#include "backends/cpu/collectives/shared_memory.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "backends/cpu/collectives/collective_task.h"
#include "backends/cpu/collectives/meeting.h"
#include "backends/cpu/collectives/message_task.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

using ccl::Call;

class SharedMemoryEndpoint final : public ccl::Endpoint {
 public:
  SharedMemoryEndpoint(std::shared_ptr<Segment> segment, std::shared_ptr<Presence> presence,
                       int rank, const ccl::Options& options)
      : member_(std::move(segment), std::move(presence), rank, options) {}

  Member& member() { return member_; }

  // For ranks that were made apart.
  void MeetPeers() {
    const Call barrier{{.collective = ccl::Collective::kBarrier}};
    Run(barrier);
    member_.ProbePeers();
    Run(barrier);
    member_.LearnReach();
  }

  // Ranks in one process share out its threads.
  void ShareThreads() {
    int earlier = 0;
    int local = 0;
    for (int peer = 0; peer < member_.ranks(); ++peer) {
      if (!member_.IsLocal(peer)) continue;
      ++local;
      earlier += peer < member_.rank() ? 1 : 0;
    }
    if (local > 1) threads_.emplace(earlier, local);
  }

  void Run(const Call& call) override {
    if (threads_) threads_->Adopt();
    call.signature.IsMessage() ? MessageTask::RunAlone(member_, call)
                               : CollectiveTask::RunAlone(member_, call);
  }

  void Abort() override {
    member_.Fail(infinicclRemoteError,
                 Concat("rank ", member_.NameOf(member_.rank()), " was aborted"));
  }

 private:
  Member member_;
  std::optional<RankThreads> threads_;
};

class SharedMemory final : public ccl::Transport {
 public:
  const char* Declines(std::span<const rt::Device> devices) const override {
    const bool on_cpu = devices.front().type() == rt::Device::Type::kCpu;
    return on_cpu ? nullptr : "shared memory holds only CPU buffers";
  }

  std::vector<std::unique_ptr<ccl::Endpoint>> ConnectAll(std::span<const rt::Device> devices,
                                                         const ccl::Options& options) override {
    const auto segment = std::make_shared<Segment>(devices.size(), -1);
    std::vector<std::unique_ptr<ccl::Endpoint>> endpoints(devices.size());
    for (int rank = 0; rank < segment->ranks(); ++rank) {
      endpoints[rank] = std::make_unique<SharedMemoryEndpoint>(segment, nullptr, rank, options);
    }
    for (const auto& endpoint : endpoints) Own(endpoint.get()).ShareThreads();
    return endpoints;
  }

  void MakeId(ccl::IdBytes& id) override {
    const Invitation invitation = Invitation::New();
    std::memcpy(id.data(), &invitation, sizeof(invitation));
  }

  std::unique_ptr<ccl::Endpoint> ConnectRank(const ccl::IdBytes& id, int rank, int ranks,
                                             rt::Device /*device*/,
                                             const ccl::Options& options) override {
    Invitation invitation{};
    std::memcpy(&invitation, id.data(), sizeof(invitation));
    const std::string_view token(invitation.token.data(), invitation.token.size());
    std::shared_ptr<Presence> presence;
    Meet(invitation, rank, ranks, options.timeout, [&](Descriptor file) {
      presence = Presence::Announce(token, std::move(file), rank, ranks);
    });
    auto endpoint =
        std::make_unique<SharedMemoryEndpoint>(presence->segment(), presence, rank, options);
    endpoint->MeetPeers();
    endpoint->ShareThreads();
    return endpoint;
  }

  void RunGroup(std::span<const ccl::Submission> submissions) override {
    std::vector<std::unique_ptr<Task>> tasks;
    std::vector<Task*> first_of_lanes;
    std::map<std::pair<ccl::Endpoint*, std::size_t>, Task*> last_of_lane;
    tasks.reserve(submissions.size());
    for (const auto& [endpoint, call] : submissions) {
      Member& member = Own(endpoint).member();
      if (call.signature.IsMessage()) {
        tasks.push_back(std::make_unique<MessageTask>(member, call));
      } else {
        tasks.push_back(std::make_unique<CollectiveTask>(member, call));
      }
      Task* previous = std::exchange(last_of_lane[{endpoint, call.lane()}], tasks.back().get());
      (previous != nullptr ? previous->next : first_of_lanes.emplace_back()) = tasks.back().get();
    }
    Drive(first_of_lanes);
  }

 private:
  static SharedMemoryEndpoint& Own(ccl::Endpoint* endpoint) {
    return static_cast<SharedMemoryEndpoint&>(*endpoint);
  }
};

}  // namespace

ccl::Transport& SharedMemoryTransport() {
  static auto* transport = new SharedMemory;
  return *transport;
}

}  // namespace infini::cpu
