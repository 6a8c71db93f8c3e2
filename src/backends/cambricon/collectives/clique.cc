#include "backends/cambricon/collectives/clique.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "ccl/transport.h"
#include "ccl/vendor/slow_release.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::cambricon {
namespace {

constexpr std::chrono::seconds kLongestGathering{1};
// A call that only queues work returns well within this; one that stays is waiting for a peer.
constexpr std::chrono::milliseconds kLongestQueueing{200};

// The threads of this process that have come with one id.
struct Gathering {
  int size = 0;
  std::vector<int> devices;
  std::vector<int> ranks;
  std::shared_future<std::shared_ptr<Clique>> clique;
};

struct Lobby {
  std::mutex mutex;
  std::condition_variable arrived;
  std::map<std::string, Gathering> by_id;
};

Lobby& TheLobby() {
  static auto* lobby = new Lobby;
  return *lobby;
}

// Waits for as many threads as could come, and starts the ranks of those that did.
std::shared_ptr<Clique> Start(const std::string& key, cnclCliqueId id, std::size_t most) {
  Lobby& lobby = TheLobby();
  std::unique_lock lock(lobby.mutex);
  lobby.arrived.wait_for(lock, kLongestGathering,
                         [&] { return lobby.by_id[key].ranks.size() >= most; });
  const Gathering all = std::move(lobby.by_id.extract(key).mapped());
  lock.unlock();
  return std::make_shared<Clique>(all.devices, all.ranks, all.size, &id);
}

infinicclResult_t ResultOf(cnclResult_t code) {
  switch (code) {
    case CNCL_RET_ERR_SYSTEM:
    case CNCL_RET_ERR_SYS_MALLOC:
    case CNCL_RET_ERR_CNRT_MALLOC:
    case CNCL_RET_ERR_MLU_ALLOCATE:
      return infinicclSystemError;
    case CNCL_RET_ERR_SYS_SOCKET:
    case CNCL_RET_ERR_SYS_IBV:
    case CNCL_RET_ASYNC_ERROR:
      return infinicclRemoteError;
    case CNCL_RET_ERR_REINIT:
      return infinicclInvalidUsage;
    default:
      return infinicclUnhandledError;
  }
}

}  // namespace

void CheckCncl(cnclResult_t code, const char* call) {
  if (code == CNCL_RET_SUCCESS) return;
  const char* text = cnclGetErrorStr(code);
  std::string message = Concat(call, " failed with code ", static_cast<int>(code), ": ",
                               text == nullptr ? "unknown" : text);
  if (code == CNCL_RET_ERR_UNSUPPORTED) throw Error(Error::Kind::kNotSupported, message);
  if (code == CNCL_RET_ERR_REINIT) {
    message += ". CNCL takes an id once in a process, so its threads must join within a second";
  }
  throw ccl::CommError(ResultOf(code), message);
}

Clique::Clique(const std::vector<int>& devices, std::vector<int> ranks, int size, cnclCliqueId* id)
    : ranks_(std::move(ranks)), comms_(ranks_.size()) {
  INFINI_CNCL(cnclInitComms, comms_.data(), static_cast<int>(comms_.size()), devices.data(),
              ranks_.data(), size, id);
}

Clique::~Clique() {
  if (aborted_) return;
  ccl::vendor::ReleaseOrLeave([comms = std::move(comms_)]() mutable {
    cnclDestroyComms(comms.data(), static_cast<int>(comms.size()));
  });
}

std::shared_ptr<Clique> Clique::Join(cnclCliqueId id, int rank, int size, int device) {
  const int most = std::min(size, rt::PlatformRuntime(rt::Device::Type::kCambricon).DeviceCount());
  const std::string key(reinterpret_cast<const char*>(&id), sizeof(id));
  Lobby& lobby = TheLobby();
  std::unique_lock lock(lobby.mutex);
  Gathering& gathering = lobby.by_id[key];
  if (gathering.ranks.empty()) {
    gathering.size = size;
    gathering.clique = std::async(std::launch::deferred, Start, key, id, most);
  } else if (gathering.size != size) {
    FailValue("nranks must be ", gathering.size, ", as rank ", gathering.ranks.front(),
              " gave, but is ", size);
  }
  gathering.devices.push_back(device);
  gathering.ranks.push_back(rank);
  const auto clique = gathering.clique;
  lock.unlock();
  lobby.arrived.notify_all();
  // The first thread to ask does the work.
  return clique.get();
}

void Clique::Use(int rank, const std::function<void(cnclComm_t)>& call) {
  const std::shared_lock lock(in_call_);
  if (aborted_) throw ccl::CommError(infinicclRemoteError, "a rank of this process was aborted");
  cnclComm_t comm = comms_[std::ranges::find(ranks_, rank) - ranks_.begin()];
  // A lost peer or a network fault shows nowhere else.
  const cnclResult_t state = cnclGetCommAsyncError(comm);
  if (state != CNCL_RET_ASYNC_IN_PROGRESS) CheckCncl(state, "an earlier call of CNCL");
  call(comm);
}

void Clique::Abort() noexcept {
  if (aborted_.exchange(true)) return;
  const std::unique_lock lock(in_call_, kLongestQueueing);
  ccl::vendor::ReleaseOrLeave([comms = comms_] { std::ranges::for_each(comms, cnclAbortComm); });
}

}  // namespace infini::cambricon
