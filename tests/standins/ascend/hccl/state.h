// A stand-in for libhccl on the 910B and 910C.
//
// Ranks are threads. With STANDIN_HCCL_FOLDER they are processes, which meet through files there
// and have collectives but no messages.
#pragma once

#include <hccl/hccl.h>

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "standin_acl.h"

namespace standin::hccl {

using acl::Require;
using Bytes = std::string;

// What the ranks of a call must agree on.
struct Operation {
  HcclCMDType kind;
  std::uint64_t count = 0;
  HcclDataType type = HCCL_DATA_TYPE_INT8;
  HcclReduceOp op = HCCL_REDUCE_SUM;
  std::uint32_t root = 0;

  bool operator==(const Operation&) const = default;
};

// One rank's side of a call.
struct Part {
  Operation operation;
  const void* send = nullptr;
  void* recv = nullptr;
  std::size_t send_size = 0;
  std::size_t recv_size = 0;
  int device = 0;
};

struct Gathering {
  MeetingPtr meeting;
  std::shared_ptr<std::vector<Part>> parts;
  std::size_t joined = 0;
};

// Sender and receiver; both -1 for the collectives.
using Channel = std::pair<int, int>;

struct Group {
  std::uint32_t size = 0;
  std::map<std::uint32_t, int> devices;
  // The start of its files' names, if its ranks are processes.
  std::string files;
  std::map<std::pair<Channel, std::uint64_t>, Gathering> gatherings;
  // How many ranks have made their first call on each channel.
  std::map<Channel, std::uint32_t> linked;
};

struct Comm {
  std::shared_ptr<Group> group;
  std::uint32_t rank = 0;
  int device = 0;
  std::map<Channel, std::uint64_t> calls;
  bool in_call = false;
  bool stuck = false;
  bool destroyed = false;
};

// Guards all of the above.
struct Library {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<HcclComm, std::shared_ptr<Comm>> comms;
  std::map<std::string, std::shared_ptr<Group>> joining;
  std::uintptr_t issued = 0;
};

using Lock = std::unique_lock<std::mutex>;

Library& TheLibrary();
std::shared_ptr<Comm> FindComm(HcclComm handle);
// Refuses after HCCL_CONNECT_TIMEOUT seconds.
void AwaitPeers(Lock& lock, const std::function<bool()>& have_come);
// Every process gives its bytes under `name`, and gets those of all.
std::vector<Bytes> Exchange(const Comm& comm, const std::string& name, const Bytes& own);

inline HcclResult Entry(const char* name, const std::function<void()>& body) {
  return static_cast<HcclResult>(Call(name, body));
}

// Refuses an unknown type.
std::size_t SizeOf(HcclDataType type);
// What `rank` receives when the ranks send `inputs`.
Bytes ResultFor(const Operation& operation, const std::vector<Bytes>& inputs, std::size_t rank);

}  // namespace standin::hccl
