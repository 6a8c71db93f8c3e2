#include "backends/cpu/collectives/presence.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <map>
#include <string>

#include "backends/cpu/collectives/segment.h"
#include "runtime/fork_safe_mutex.h"

namespace infini::cpu {
namespace {

struct flock LockOf(int rank) {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_whence = SEEK_SET;
  lock.l_start = rank;
  lock.l_len = 1;
  return lock;
}

}  // namespace

std::shared_ptr<Presence> Presence::Announce(std::string_view token, Descriptor file, int rank) {
  static auto* known = new std::map<std::string, std::weak_ptr<Presence>>;
  // An id may be used again, so the file tells groups apart too.
  struct stat status{};
  fstat(file.get(), &status);
  const std::scoped_lock lock(ForkSafeMutex<Presence>());
  std::erase_if(*known, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Presence>& entry = (*known)[Concat(token, status.st_ino)];
  std::shared_ptr<Presence> presence = entry.lock();
  if (presence == nullptr) {
    entry = presence = std::make_shared<Presence>();
    presence->file_ = file.get();
  }
  presence->descriptors_.push_back(std::move(file));
  struct flock own = LockOf(rank);
  if (fcntl(presence->file_, F_SETLK, &own) != 0) FailSystem("cannot lock the shared memory");
  return presence;
}

std::optional<pid_t> Presence::Find(int rank) const {
  struct flock lock = LockOf(rank);
  if (fcntl(file_, F_GETLK, &lock) != 0) FailSystem("cannot see which ranks are alive");
  return lock.l_type == F_UNLCK ? std::nullopt : std::optional(lock.l_pid);
}

}  // namespace infini::cpu
