#include "backends/cpu/collectives/presence.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <string>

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

std::shared_ptr<Presence> Presence::Announce(std::string_view token, Descriptor file, int rank,
                                             int ranks) {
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
    presence->segment_ = std::make_shared<Segment>(ranks, file.get());
  }
  presence->descriptors_.push_back(std::move(file));
  presence->own_ranks_.push_back(rank);
  struct flock own = LockOf(rank);
  if (fcntl(presence->file_, F_SETLK, &own) != 0) FailSystem("cannot lock the shared memory");
  return presence;
}

std::optional<pid_t> Presence::Find(int rank) const {
  struct flock lock = LockOf(rank);
  if (fcntl(file_, F_GETLK, &lock) != 0) FailSystem("cannot see which ranks are alive");
  if (lock.l_type != F_UNLCK) return lock.l_pid;
  const std::scoped_lock announcing(ForkSafeMutex<Presence>());
  if (std::ranges::count(own_ranks_, rank) == 0) return std::nullopt;
  return getpid();
}

}  // namespace infini::cpu
