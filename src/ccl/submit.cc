#include "ccl/submit.h"

#include <algorithm>
#include <future>
#include <list>
#include <optional>
#include <utility>

#include "ccl/checks.h"
#include "ccl/handles.h"
#include "runtime/interrupts.h"
#include "runtime/registry.h"

namespace infini::ccl {
namespace {

// Holds a communicator for one call, or for one group of them.
class Claim {
 public:
  Claim(Communicator& communicator, bool concurrent)
      : calls_(communicator.calls), change_(concurrent ? 1 : -1) {
    int seen = 0;
    while (!calls_.compare_exchange_strong(seen, seen + change_, std::memory_order_acquire)) {
      if (!concurrent || seen < 0) {
        throw CommError(infinicclInvalidUsage,
                        Concat("rank ", communicator.rank, " is in a call on another thread"));
      }
    }
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  ~Claim() {
    if (change_ < 0) {
      calls_.store(0, std::memory_order_release);
    } else {
      calls_.fetch_sub(1, std::memory_order_release);
    }
  }

 private:
  std::atomic<int>& calls_;
  int change_;
};

struct NotedCall {
  infinicclComm_t comm;
  Call call;
};

struct Group {
  infinicclResult_t refusal = infinicclSuccess;
  std::vector<std::function<void()>> joins;
  std::vector<NotedCall> calls;
};

thread_local int group_depth = 0;
thread_local Group open_group;

// On a thread that joins for another: whether that one's wait was interrupted.
thread_local const std::atomic<bool>* join_interrupted = nullptr;

void RunJoins(const std::vector<std::function<void()>>& joins) {
  if (joins.size() == 1) return joins.front()();
  std::atomic<bool> interrupted{false};
  const auto run = [&](const std::function<void()>& join) {
    join_interrupted = &interrupted;
    rt::CurrentInterruptCheck() = [] {
      if (*join_interrupted) throw CommError(infinicclRemoteError, "the join was interrupted");
    };
    join();
  };
  std::vector<std::future<void>> running;
  running.reserve(joins.size());
  try {
    for (const auto& join : joins) running.push_back(std::async(std::launch::async, run, join));
    for (const std::future<void>& join : running) {
      while (join.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
        rt::CheckForInterrupt();
      }
    }
  } catch (...) {
    interrupted = true;
    throw;
  }
  for (std::future<void>& join : running) join.get();
}

// Transports take turns, in the order in which the calls first name them.
void RunCalls(const std::vector<NotedCall>& calls) {
  std::vector<std::shared_ptr<Communicator>> communicators;
  std::list<Claim> claims;
  std::vector<std::pair<Transport*, std::vector<Submission>>> batches;
  for (const auto& [comm, call] : calls) {
    const std::shared_ptr<Communicator> communicator = Find(comm);
    if (std::ranges::find(communicators, communicator) == communicators.end()) {
      communicators.push_back(communicator);
      claims.emplace_back(*communicator, call.concurrent);
    }
    auto batch = std::ranges::find(batches, communicator->transport,
                                   [](const auto& other) { return other.first; });
    if (batch == batches.end()) batch = batches.insert(batch, {communicator->transport, {}});
    batch->second.push_back({communicator->endpoint.get(), call});
  }
  for (const auto& [transport, submissions] : batches) transport->RunGroup(submissions);
}

}  // namespace

void Submit(infinicclComm_t comm, const Call& call) {
  const std::shared_ptr<Communicator> communicator = Find(comm);
  CheckCall(call, communicator->rank, communicator->ranks);
  if (group_depth > 0) return open_group.calls.push_back({comm, call});
  const Claim claim(*communicator, call.concurrent);
  const rt::Device device = communicator->device;
  std::optional<rt::DeviceGuard> current_device;
  if (device.type() != rt::Device::Type::kCpu) {
    current_device.emplace(rt::PlatformRuntime(device.type()), device.index());
  }
  communicator->endpoint->Run(call);
}

void RunOrNote(std::function<void()> join) {
  group_depth > 0 ? open_group.joins.push_back(std::move(join)) : join();
}

void StartGroup() { ++group_depth; }

void EndGroup() {
  if (group_depth == 0) throw CommError(infinicclInvalidUsage, "no group has been started");
  if (--group_depth > 0) return;
  const Group group = std::exchange(open_group, {});
  if (group.refusal != infinicclSuccess) {
    throw CommError(group.refusal, "a call in the group was refused, so none has run");
  }
  RunJoins(group.joins);
  try {
    RunCalls(group.calls);
  } catch (const std::exception& error) {
    for (const NotedCall& noted : group.calls) SetLastError(noted.comm, error.what());
    throw;
  }
}

void CancelGroup(infinicclResult_t result) noexcept {
  if (group_depth > 0 && open_group.refusal == infinicclSuccess) open_group.refusal = result;
}

void Destroy(infinicclComm_t comm) {
  const std::shared_ptr<Communicator> communicator = Find(comm);
  const Claim claim(*communicator, /*concurrent=*/false);
  Unregister(comm);
}

}  // namespace infini::ccl
