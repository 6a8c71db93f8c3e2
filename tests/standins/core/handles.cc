#include "standin/handles.h"

#include <mutex>
#include <unordered_map>

#include "standin/core.h"

namespace standin {
namespace {

struct Registry {
  std::mutex mutex;
  std::unordered_map<const Handle*, uint64_t> serials;
  uint64_t created = 0;
};

Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

}  // namespace

Handle::Handle(const char* kind) : kind_(kind) {
  Count(std::string("live ") + kind_);
  const std::scoped_lock lock(TheRegistry().mutex);
  TheRegistry().serials[this] = ++TheRegistry().created;
}

Handle::~Handle() {
  Count(std::string("live ") + kind_, -1);
  const std::scoped_lock lock(TheRegistry().mutex);
  TheRegistry().serials.erase(this);
}

bool IsLive(const Handle* handle) {
  const std::scoped_lock lock(TheRegistry().mutex);
  return TheRegistry().serials.contains(handle);
}

uint64_t SerialOf(const Handle* handle, const char* name) {
  const std::scoped_lock lock(TheRegistry().mutex);
  const auto found = TheRegistry().serials.find(handle);
  if (found == TheRegistry().serials.end()) {
    throw std::runtime_error(std::string(name) + " has been destroyed");
  }
  return found->second;
}

}  // namespace standin
