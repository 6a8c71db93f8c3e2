#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "state.h"

namespace standin::hccl {
namespace {

bool HasTimedOut(std::chrono::steady_clock::time_point start) {
  const char* seconds = std::getenv("HCCL_CONNECT_TIMEOUT");
  const std::chrono::duration<double> limit(seconds == nullptr ? 120 : std::stod(seconds));
  return std::chrono::steady_clock::now() - start > limit;
}

HcclComm Register(const Comm& made) {
  auto comm = std::make_shared<Comm>(made);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): never dereferenced, and never used twice.
  auto* handle = reinterpret_cast<HcclComm>(++TheLibrary().issued);
  TheLibrary().comms[handle] = comm;
  Count("live communicators");
  return handle;
}

void AddRank(Group& group, std::uint32_t rank, int device) {
  Require(device >= 0 && device < DeviceCount(), HCCL_E_PARA, "no such device");
  for (const auto& [other, its_device] : group.devices) {
    Require(other != rank, HCCL_E_PARA, "two ranks have one id");
    Require(its_device != device, HCCL_E_PARA, "two ranks have one device");
  }
  group.devices[rank] = device;
}

HcclComm JoinProcesses(const std::string& files, std::uint32_t size, std::uint32_t rank) {
  const Comm comm{std::make_shared<Group>(), rank, acl::CurrentDevice(), {}};
  comm.group->size = size;
  comm.group->files = files;
  const std::vector<Bytes> devices = Exchange(comm, "join", std::to_string(comm.device));
  for (std::uint32_t i = 0; i < size; ++i) AddRank(*comm.group, i, std::stoi(devices[i]));
  const Lock lock(TheLibrary().mutex);
  return Register(comm);
}

HcclComm JoinThreads(const std::string& name, std::uint32_t size, std::uint32_t rank) {
  const int device = acl::CurrentDevice();
  Lock lock(TheLibrary().mutex);
  const auto found = TheLibrary().joining.find(name);
  Require(found != TheLibrary().joining.end(), HCCL_E_TCP_CONNECT, "the root does not listen");
  const std::shared_ptr<Group> group = found->second;
  if (group->size == 0) group->size = size;
  Require(group->size == size, HCCL_E_PARA, "the ranks disagree about their number");
  AddRank(*group, rank, device);
  AwaitPeers(lock, [&] { return group->devices.size() == size; });
  TheLibrary().joining.erase(name);
  return Register({group, rank, device, {}});
}

}  // namespace

Library& TheLibrary() {
  static auto* library = new Library;
  return *library;
}

std::shared_ptr<Comm> FindComm(HcclComm handle) {
  Require(handle != nullptr, HCCL_E_PTR, "comm is null");
  const auto found = TheLibrary().comms.find(handle);
  if (found == TheLibrary().comms.end()) throw std::logic_error("the communicator was destroyed");
  return found->second;
}

void AwaitPeers(Lock& lock, const std::function<bool()>& have_come) {
  TheLibrary().changed.notify_all();
  const auto start = std::chrono::steady_clock::now();
  while (!have_come()) {
    Require(!HasTimedOut(start), HCCL_E_TIMEOUT, "a peer did not connect in time");
    TheLibrary().changed.wait_for(lock, std::chrono::milliseconds(2));
  }
}

std::vector<Bytes> Exchange(const Comm& comm, const std::string& name, const Bytes& own) {
  const auto file = [&](std::uint32_t rank) {
    return comm.group->files + "." + name + "." + std::to_string(rank);
  };
  std::ofstream(file(comm.rank) + ".part", std::ios::binary) << own;
  std::filesystem::rename(file(comm.rank) + ".part", file(comm.rank));
  std::vector<Bytes> all;
  Lock lock(TheLibrary().mutex);
  for (std::uint32_t rank = 0; rank < comm.group->size; ++rank) {
    AwaitPeers(lock, [&] { return std::filesystem::exists(file(rank)); });
    std::ifstream in(file(rank), std::ios::binary);
    all.emplace_back(std::istreambuf_iterator<char>(in), std::istreambuf_iterator<char>());
  }
  return all;
}

}  // namespace standin::hccl

using namespace standin::hccl;  // NOLINT(google-build-using-namespace)

HcclResult HcclCommInitAll(std::uint32_t ndev, std::int32_t* devices, HcclComm* comms) {
  return Entry(__func__, [&] {
    Require(devices != nullptr && comms != nullptr, HCCL_E_PTR, "an array is null");
    Require(ndev > 0, HCCL_E_PARA, "ndev is 0");
    const auto group = std::make_shared<Group>();
    group->size = ndev;
    for (std::uint32_t rank = 0; rank < ndev; ++rank) AddRank(*group, rank, devices[rank]);
    const Lock lock(TheLibrary().mutex);
    for (const auto& [rank, device] : group->devices) {
      comms[rank] = Register({group, rank, device, {}});
    }
  });
}

// The name stands at the very end, so that a shortened copy is noticed.
constexpr std::size_t kNameBytes = 32;
constexpr std::size_t kNameStart = HCCL_ROOT_INFO_BYTES - kNameBytes;

HcclResult HcclGetRootInfo(HcclRootInfo* rootInfo) {
  return Entry(__func__, [&] {
    Require(rootInfo != nullptr, HCCL_E_PTR, "rootInfo is null");
    standin::acl::CurrentDevice();
    const Lock lock(TheLibrary().mutex);
    std::string name = std::to_string(getpid()) + "-" + std::to_string(++TheLibrary().issued);
    name.resize(kNameBytes, '_');
    name.copy(&rootInfo->internal[kNameStart], kNameBytes);
    TheLibrary().joining[name] = std::make_shared<Group>();
  });
}

HcclResult HcclCommInitRootInfo(std::uint32_t nRanks, const HcclRootInfo* rootInfo,
                                std::uint32_t rank, HcclComm* comm) {
  return Entry(__func__, [&] {
    Require(rootInfo != nullptr && comm != nullptr, HCCL_E_PTR, "an argument is null");
    Require(rank < nRanks, HCCL_E_PARA, "rank is out of range");
    const std::string name(&rootInfo->internal[kNameStart], kNameBytes);
    const char* folder = std::getenv("STANDIN_HCCL_FOLDER");
    *comm = folder == nullptr ? JoinThreads(name, nRanks, rank)
                              : JoinProcesses(folder + ("/" + name), nRanks, rank);
  });
}

// Ends another thread's call if that is stuck making its links; any other keeps it in use.
HcclResult HcclCommDestroy(HcclComm comm) {
  return Entry(__func__, [&] {
    const Lock lock(TheLibrary().mutex);
    const std::shared_ptr<Comm> state = FindComm(comm);
    Require(!state->in_call || state->stuck, HCCL_E_AGAIN, "comm is in use");
    state->destroyed = true;
    TheLibrary().comms.erase(comm);
    standin::Count("live communicators", -1);
  });
}

const char* HcclGetErrorString(HcclResult code) {
  switch (code) {
    case HCCL_E_PARA:
      return "parameter error";
    case HCCL_E_MEMORY:
      return "memory error";
    case HCCL_E_INTERNAL:
      return "internal error";
    case HCCL_E_NOT_SUPPORT:
      return "not support feature";
    case HCCL_E_TIMEOUT:
      return "timeout";
    default:
      return "unknown error";
  }
}
