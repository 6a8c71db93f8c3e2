#include "ccl/handles.h"

#include <cstdint>
#include <map>
#include <utility>

#include "runtime/fail.h"
#include "runtime/fork_count.h"
#include "runtime/fork_safe_mutex.h"

namespace infini::ccl {
namespace {

struct Entry {
  std::shared_ptr<Communicator> communicator;
  int fork_count;
  std::string last_error;
};

// Never destroyed: ranks may still be in a call while the process exits.
std::map<infinicclComm_t, Entry>& Entries() {
  static auto* entries = new std::map<infinicclComm_t, Entry>;
  return *entries;
}

std::scoped_lock<std::mutex> LockEntries() { return std::scoped_lock(ForkSafeMutex<Entry>()); }

Entry& LiveEntry(infinicclComm_t handle) {
  if (handle == nullptr) FailValue("comm must not be null");
  const auto found = Entries().find(handle);
  if (found == Entries().end()) {
    FailValue("comm must be a live communicator, but was released or never made");
  }
  if (found->second.fork_count != ForkCount()) {
    throw CommError(infinicclInvalidUsage, "comm belongs to the process that forked this one");
  }
  return found->second;
}

thread_local std::string last_error;

}  // namespace

infinicclComm_t Register(std::shared_ptr<Communicator> communicator) {
  // Far from any value that an uninitialised variable is likely to hold.
  static std::uintptr_t issued = 0x1cc1c0de00000000;
  const int fork_count = ForkCount();
  const auto lock = LockEntries();
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is never dereferenced.
  auto* handle = reinterpret_cast<infinicclComm_t>(++issued);
  Entries()[handle] = {std::move(communicator), fork_count, ""};
  return handle;
}

std::shared_ptr<Communicator> Find(infinicclComm_t handle) {
  // Ranks arrive together, and would otherwise queue for the lock on every call.
  thread_local struct {
    infinicclComm_t handle = nullptr;
    int fork_count = 0;
    std::weak_ptr<Communicator> communicator;
  } latest;
  if (latest.handle == handle && latest.fork_count == ForkCount()) {
    if (auto communicator = latest.communicator.lock()) return communicator;
  }
  const auto lock = LockEntries();
  const Entry& entry = LiveEntry(handle);
  latest = {handle, entry.fork_count, entry.communicator};
  return entry.communicator;
}

std::shared_ptr<Communicator> Unregister(infinicclComm_t handle) {
  const auto lock = LockEntries();
  std::shared_ptr<Communicator> communicator = std::move(LiveEntry(handle).communicator);
  Entries().erase(handle);
  return communicator;
}

void SetLastError(infinicclComm_t handle, const std::string& message) {
  last_error = message;
  const auto lock = LockEntries();
  const auto found = Entries().find(handle);
  if (found != Entries().end()) found->second.last_error = message;
}

std::string LastError(infinicclComm_t handle) {
  const auto lock = LockEntries();
  const auto found = Entries().find(handle);
  return found == Entries().end() ? last_error : found->second.last_error;
}

}  // namespace infini::ccl
