#include "ccl/connect.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "ccl/checks.h"
#include "ccl/handles.h"
#include "ccl/job.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/registry.h"

namespace infini::ccl {
namespace {

// Ranks must share a layout of what they exchange, so the mark changes whenever that does.
constexpr std::array<char, 8> kIdMark = {'i', 'n', 'f', 'i', 'n', 'i', 0, 2};

struct Id {
  std::array<char, 8> mark;
  std::int32_t platform;
  // Its place in the platform's list.
  std::uint32_t transport;
  IdBytes bytes;
};

const std::vector<Transport*>& TransportsOf(rt::Device::Type platform) {
  return rt::PlatformBackend(platform).transports;
}

std::uint32_t ChooseTransport(std::span<const rt::Device> devices) {
  const rt::Device::Type platform = devices.front().type();
  std::string reasons;
  for (std::uint32_t i = 0; i < TransportsOf(platform).size(); ++i) {
    const char* reason = TransportsOf(platform)[i]->Declines(devices);
    if (reason == nullptr) return i;
    reasons += Concat("; ", reason);
  }
  Fail(Error::Kind::kNotSupported, "no transport connects these ", platform, " devices", reasons);
}

rt::Device CurrentDevice() {
  const rt::Device::Type platform = rt::runtime_device_type();
  return {platform, std::max(rt::PlatformRuntime(platform).CurrentDevice(), 0)};
}

infinicclComm_t RegisterRank(int rank, int ranks, rt::Device device, Transport& transport,
                             std::unique_ptr<Endpoint> endpoint) {
  return Register(std::shared_ptr<Communicator>(
      new Communicator{rank, ranks, device, &transport, std::move(endpoint)}));
}

// A rank that was made by itself, through an id or the job.
struct LoneRank : Communicator {
  bool spans_job = false;
  // The group of an id that the handle of a job has joined too. It only lives as long.
  std::unique_ptr<Endpoint> joined;
};

// Programs may make both init calls on one variable, and release it once. The handle then stays,
// and spans the job. Any other value in `*comm` is overwritten.
void WriteLoneRank(infinicclComm_t* comm, bool spans_job, JobPlace place, rt::Device device,
                   Link link) {
  static auto& lone_ranks = *new std::map<infinicclComm_t, std::weak_ptr<LoneRank>>;
  std::unique_lock lock(ForkSafeMutex<LoneRank>());
  std::erase_if(lone_ranks, [](const auto& entry) { return entry.second.expired(); });
  const auto earlier = lone_ranks.find(*comm);
  std::shared_ptr<LoneRank> rank = earlier != lone_ranks.end() ? earlier->second.lock() : nullptr;
  lock.unlock();
  const bool gains = rank && rank->spans_job != spans_job && !rank->joined;
  if (gains && !spans_job) {
    rank->joined = std::move(link.endpoint);
    return;
  }
  if (!gains) rank = std::make_shared<LoneRank>();
  rank->spans_job = spans_job;
  rank->rank = place.rank;
  rank->ranks = place.size;
  rank->device = device;
  rank->transport = link.transport;
  rank->joined = std::exchange(rank->endpoint, std::move(link.endpoint));
  if (gains) return;
  *comm = Register(rank);
  lock.lock();
  lone_ranks[*comm] = rank;
}

// `devlist` is read only up to this process's entry: callers list just their host's devices.
void ConnectJobRank(infinicclComm_t* comm, const int* devlist, const Options& options) {
  const JobPlace place = StartJob();
  CheckRankCount("ndev", place.size);
  const rt::Device device = CheckedDevices(LaunchedLocalRank() + 1, devlist).back();
  rt::PlatformRuntime(device.type()).SetDevice(device.index());
  WriteLoneRank(comm, /*spans_job=*/true, place, device, ConnectJob(place.size, device, options));
}

}  // namespace

infinicclUniqueId MakeUniqueId() {
  const rt::Device device = CurrentDevice();
  Id id{kIdMark, static_cast<std::int32_t>(device.type()), ChooseTransport({&device, 1}), {}};
  const rt::DeviceGuard guard(rt::PlatformRuntime(device.type()), device.index());
  TransportsOf(device.type())[id.transport]->MakeId(id.bytes);
  return std::bit_cast<infinicclUniqueId>(id);
}

std::function<void()> PrepareJoin(infinicclComm_t* comm, int ranks, const infinicclUniqueId& given,
                                  int rank, const Options& options) {
  CheckRankCount("nranks", ranks);
  if (rank < 0 || rank >= ranks) FailValue("rank must be from 0 to ", ranks - 1, ", but is ", rank);
  const auto id = std::bit_cast<Id>(given);
  if (id.mark != kIdMark) FailValue("id must come from GetUniqueId, but holds other bytes");
  const rt::Device device = CurrentDevice();
  if (id.platform != static_cast<std::int32_t>(device.type()) ||
      id.transport >= TransportsOf(device.type()).size()) {
    FailValue("id must be for the current platform, ", device.type(), ", but is for ",
              static_cast<rt::Device::Type>(id.platform));
  }
  return [=] {
    Transport& transport = *TransportsOf(device.type())[id.transport];
    const rt::DeviceGuard guard(rt::PlatformRuntime(device.type()), device.index());
    WriteLoneRank(comm, /*spans_job=*/false, {rank, ranks}, device,
                  {&transport, transport.ConnectRank(id.bytes, rank, ranks, device, options)});
  };
}

int ConnectAll(infinicclComm_t* comms, int ndev, const int* devlist, const Options& options) {
  if (ndev > 1 && ndev == LaunchedSize()) {
    ConnectJobRank(comms, devlist, options);
    return 1;
  }
  const std::vector<rt::Device> devices = CheckedDevices(ndev, devlist);
  Transport& transport = *TransportsOf(devices.front().type())[ChooseTransport(devices)];
  auto endpoints = transport.ConnectAll(devices, options);
  std::vector<infinicclComm_t> handles;
  handles.reserve(ndev);
  try {
    for (int rank = 0; rank < ndev; ++rank) {
      handles.push_back(
          RegisterRank(rank, ndev, devices[rank], transport, std::move(endpoints[rank])));
    }
  } catch (...) {
    for (infinicclComm_t handle : handles) Unregister(handle);
    throw;
  }
  std::ranges::copy(handles, comms);
  return ndev;
}

}  // namespace infini::ccl
