// How ranks meet and what their calls compute, for the stand-ins of all libraries of collectives.
// Each links a copy of its own, and adds its vendor's functions and restrictions.
//
// Ranks are threads. With STANDIN_CCL_FOLDER those that join by id are processes, which meet
// through files there and have collectives but no messages.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "standin/array.h"
#include "standin/core.h"

namespace standin::ccl {

struct Vendor {
  // Its codes for a bad argument, a null one, an unknown id, a peer that did not come, and a call
  // that was ended by the release of its communicator.
  int invalid, null, unknown_id, timeout, released;
  // Holds the seconds for which a rank waits for its peers on the host; 120 if unset.
  const char* timeout_variable;
  // Wraps the work that touches device memory.
  Work (*on_device)(Work) = [](Work work) { return work; };
};

// Defined by each library.
extern const Vendor kVendor;

inline void Require(bool holds, int code, const char* rule) {
  if (!holds) throw Refusal(code, rule);
}

enum class Kind : std::uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kScatter,
  kAllToAll,
  kBarrier,
  kMessage,
};
enum class Op : std::uint8_t { kSum, kProd, kMax, kMin };

// What the ranks of a call must agree on.
struct Operation {
  Kind kind;
  std::uint64_t count = 0;
  Type type = Type::kI8;
  Op op = Op::kSum;
  std::uint32_t root = 0;
  bool captured = false;

  bool operator==(const Operation&) const = default;
  std::size_t block() const { return count * SizeOf(type); }
  bool reduces() const { return kind <= Kind::kReduceScatter; }
  bool scatters() const {
    return kind == Kind::kReduceScatter || kind == Kind::kScatter || kind == Kind::kAllToAll;
  }
  bool gathers() const { return kind == Kind::kAllGather || kind == Kind::kAllToAll; }
};

// Sender and receiver.
using Channel = std::pair<int, int>;
inline constexpr Channel kCollectives = {-1, -1};

// One rank's side of a call.
struct Part {
  Operation operation;
  const void* send = nullptr;
  void* recv = nullptr;
  std::size_t send_size = 0;
  std::size_t recv_size = 0;
  int device = 0;
  Channel channel = kCollectives;

  bool BuffersAreApart() const;
  // Whether the shorter buffer is that rank's own block of the longer.
  bool IsInPlace(std::uint32_t rank) const;
};

struct Gathering {
  MeetingPtr meeting;
  // Null for a party that has not come.
  std::shared_ptr<std::vector<std::optional<Part>>> parts;
  std::size_t joined = 0;
};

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
  // How many graphs hold its calls.
  std::atomic<int> graphs = 0;
};
using CommPtr = std::shared_ptr<Comm>;

// Guards all of the above.
struct Library {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<const void*, CommPtr> comms;
  std::map<std::string, std::shared_ptr<Group>> joining;
  std::uintptr_t issued = 0;
};
using Lock = std::unique_lock<std::mutex>;
Library& TheLibrary();

// Communicators. Their handles are never dereferenced, and never used twice.

std::vector<void*> InitAll(std::span<const int> devices);
// The name stands at the very end of an id, so that a shortened copy is noticed.
void MakeId(std::span<char> id);
void* InitRank(std::span<const char> id, std::uint32_t size, std::uint32_t rank, int device);

// These four are called with the lock held.
CommPtr FindComm(const void* handle);
void Release(const void* handle);
// Ends the queued calls in which the rank waits for one that has not come. They compute nothing.
void AbandonCalls(const Comm& comm);
void AwaitPeers(Lock& lock, const std::function<bool()>& have_come);

// Every process gives its bytes under `name`, and gets those of all.
std::vector<std::string> Exchange(const Comm& comm, const std::string& name,
                                  const std::string& own);

// Calls. They are checked at once, and done when a stream is waited for.

// Holds a communicator during a call, which no other thread may then make.
class Use {
 public:
  explicit Use(const void* handle);
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use();

  const CommPtr& comm() const { return comm_; }

  // These check the buffers that are used.
  Part Collective(const Operation& operation, const void* send, void* recv, bool sends,
                  bool receives) const;
  Part Message(bool sends, const void* buffer, std::uint64_t count, Type type,
               std::uint32_t peer) const;

  // The first call on a channel waits on the host for its peers' first: it offers, then links.
  void Offer(std::span<const Part> parts) const;
  void Link(std::span<const Part> parts) const;

 private:
  void CheckBuffers(const Part& part) const;

  CommPtr comm_;
};

// The messages among `parts` do not wait for each other.
void Queue(const CommPtr& comm, const StreamPtr& stream, std::span<const Part> parts);

// What `rank` receives when the ranks send `inputs`.
std::string ResultFor(const Operation& operation, const std::vector<std::string>& inputs,
                      std::size_t rank);

}  // namespace standin::ccl
