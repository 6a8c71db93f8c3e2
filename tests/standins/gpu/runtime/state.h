// What the runtime's files share.
#pragma once

#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "standin/gpu_runtime.h"

namespace standin::gpu {

// Guards every table. Never held while queued work runs.
std::recursive_mutex& StateMutex();

// Never reused, and not readable.
void* NewHandle();

// Objects behind handles, counted as "live <plural>".
template <typename T>
class Handles {
 public:
  explicit Handles(const std::string& plural) : counter_("live " + plural) {}

  void* Add(T value) {
    const std::scoped_lock lock(StateMutex());
    Count(counter_);
    return all.emplace(NewHandle(), std::move(value)).first->first;
  }

  T& operator[](void* handle) {
    const std::scoped_lock lock(StateMutex());
    const auto found = all.find(handle);
    Require(found != all.end(), kInvalidHandle, "not a live handle of that kind");
    return found->second;
  }

  T Take(void* handle) {
    const std::scoped_lock lock(StateMutex());
    T value = std::move((*this)[handle]);
    all.erase(handle);
    Count(counter_, -1);
    return value;
  }

  std::map<void*, T> all;

 private:
  std::string counter_;
};

enum CaptureMode : std::uint8_t { kGlobal, kThreadLocal, kRelaxed };

// A graph is a line: streams that join a capture add to it in the order of their calls.
struct Capture {
  void* origin;
  int mode;
  std::thread::id thread = std::this_thread::get_id();
  std::vector<Step> steps = {};
  bool is_spoiled = false;
  bool has_ended = false;
};

struct StreamState {
  StreamPtr queue;
  // Whether it is ordered with the legacy stream.
  bool is_blocking = true;
  std::shared_ptr<Capture> capture = nullptr;
  // Whether it has captured work that no other stream waits for.
  bool is_unjoined = false;
};

Handles<StreamState>& Streams();
StreamState& StateOf(void* stream);

[[noreturn]] void Spoil(Capture& capture, int code, const char* rule);

// The host's wait, which is counted. Refuses if the work failed.
void Synchronize(int device, const std::vector<Mark>& marks);

}  // namespace standin::gpu
