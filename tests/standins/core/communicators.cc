#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "standin/collectives.h"

namespace standin::ccl {
namespace {

constexpr std::size_t kNameBytes = 32;

bool HasTimedOut(std::chrono::steady_clock::time_point start) {
  const char* seconds = std::getenv(kVendor.timeout_variable);
  const std::chrono::duration<double> limit(seconds == nullptr ? 120 : std::stod(seconds));
  return std::chrono::steady_clock::now() - start > limit;
}

CommPtr NewComm(const std::shared_ptr<Group>& group, std::uint32_t rank, int device) {
  auto comm = std::make_shared<Comm>();
  comm->group = group;
  comm->rank = rank;
  comm->device = device;
  return comm;
}

void* Register(const CommPtr& comm) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* handle = reinterpret_cast<void*>(++TheLibrary().issued);
  TheLibrary().comms[handle] = comm;
  Count("live communicators");
  return handle;
}

void AddRank(Group& group, std::uint32_t rank, int device) {
  Require(device >= 0 && device < DeviceCount(), kVendor.invalid, "no such device");
  for (const auto& [other, its_device] : group.devices) {
    Require(other != rank, kVendor.invalid, "two ranks have one id");
    Require(its_device != device, kVendor.invalid, "two ranks have one device");
  }
  group.devices[rank] = device;
}

void* JoinProcesses(const std::string& files, std::uint32_t size, std::uint32_t rank, int device) {
  const CommPtr comm = NewComm(std::make_shared<Group>(), rank, device);
  comm->group->size = size;
  comm->group->files = files;
  const std::vector<std::string> devices = Exchange(*comm, "join", std::to_string(device));
  for (std::uint32_t i = 0; i < size; ++i) AddRank(*comm->group, i, std::stoi(devices[i]));
  const Lock lock(TheLibrary().mutex);
  return Register(comm);
}

void* JoinThreads(const std::string& name, std::uint32_t size, std::uint32_t rank, int device) {
  Lock lock(TheLibrary().mutex);
  const auto found = TheLibrary().joining.find(name);
  Require(found != TheLibrary().joining.end(), kVendor.unknown_id, "the root does not listen");
  const std::shared_ptr<Group> group = found->second;
  if (group->size == 0) group->size = size;
  Require(group->size == size, kVendor.invalid, "the ranks disagree about their number");
  AddRank(*group, rank, device);
  AwaitPeers(lock, [&] { return group->devices.size() == size; });
  TheLibrary().joining.erase(name);
  return Register(NewComm(group, rank, device));
}

}  // namespace

Library& TheLibrary() {
  static auto* library = new Library;
  return *library;
}

CommPtr FindComm(const void* handle) {
  Require(handle != nullptr, kVendor.null, "comm is null");
  const auto found = TheLibrary().comms.find(handle);
  if (found == TheLibrary().comms.end()) throw std::logic_error("the communicator was destroyed");
  return found->second;
}

void AwaitPeers(Lock& lock, const std::function<bool()>& have_come) {
  TheLibrary().changed.notify_all();
  const auto start = std::chrono::steady_clock::now();
  while (!have_come()) {
    Require(!HasTimedOut(start), kVendor.timeout, "a peer did not connect in time");
    TheLibrary().changed.wait_for(lock, std::chrono::milliseconds(2));
  }
}

std::vector<std::string> Exchange(const Comm& comm, const std::string& name,
                                  const std::string& own) {
  const auto file = [&](std::uint32_t rank) {
    return comm.group->files + "." + name + "." + std::to_string(rank);
  };
  std::ofstream(file(comm.rank) + ".part", std::ios::binary) << own;
  std::filesystem::rename(file(comm.rank) + ".part", file(comm.rank));
  std::vector<std::string> all;
  Lock lock(TheLibrary().mutex);
  for (std::uint32_t rank = 0; rank < comm.group->size; ++rank) {
    AwaitPeers(lock, [&] { return std::filesystem::exists(file(rank)); });
    std::ifstream in(file(rank), std::ios::binary);
    all.emplace_back(std::istreambuf_iterator<char>(in), std::istreambuf_iterator<char>());
  }
  return all;
}

std::vector<void*> InitAll(std::span<const int> devices) {
  Require(!devices.empty(), kVendor.invalid, "there are no devices");
  const auto group = std::make_shared<Group>();
  group->size = devices.size();
  for (std::uint32_t rank = 0; rank < group->size; ++rank) AddRank(*group, rank, devices[rank]);
  const Lock lock(TheLibrary().mutex);
  std::vector<void*> handles(group->size);
  for (const auto& [rank, device] : group->devices) {
    handles[rank] = Register(NewComm(group, rank, device));
  }
  return handles;
}

void MakeId(std::span<char> id) {
  const Lock lock(TheLibrary().mutex);
  std::string name = std::to_string(getpid()) + "-" + std::to_string(++TheLibrary().issued);
  name.resize(kNameBytes, '_');
  name.copy(id.last(kNameBytes).data(), kNameBytes);
  TheLibrary().joining[name] = std::make_shared<Group>();
}

void* InitRank(std::span<const char> id, std::uint32_t size, std::uint32_t rank, int device) {
  Require(rank < size, kVendor.invalid, "rank is out of range");
  const std::string name(id.last(kNameBytes).data(), kNameBytes);
  const char* folder = std::getenv("STANDIN_CCL_FOLDER");
  return folder == nullptr ? JoinThreads(name, size, rank, device)
                           : JoinProcesses(folder + ("/" + name), size, rank, device);
}

void Release(const void* handle) {
  FindComm(handle)->destroyed = true;
  TheLibrary().comms.erase(handle);
  Count("live communicators", -1);
}

}  // namespace standin::ccl
