#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "backends/cpu/collectives/descriptor.h"
#include "backends/cpu/collectives/segment.h"

namespace infini::cpu {

// Which ranks' processes are alive. Each locks one byte of the segment's file; the kernel drops
// the lock when the process ends, however it ends, and a forked child does not inherit it.
class Presence {
 public:
  // Locks the byte of `rank`. Closing any descriptor of a file drops all of a process's locks on
  // it, so the ranks of one process share one object, found by the group's token. They share its
  // mapping too.
  static std::shared_ptr<Presence> Announce(std::string_view token, Descriptor file, int rank,
                                            int ranks);

  const std::shared_ptr<Segment>& segment() const { return segment_; }

  // The pid of a rank's process, which is 0 if hidden from this one; or empty if it is gone.
  std::optional<pid_t> Find(int rank) const;

 private:
  int file_ = -1;
  std::vector<Descriptor> descriptors_;
  std::shared_ptr<Segment> segment_;
  // A process does not see its own locks.
  std::vector<int> own_ranks_;
};

}  // namespace infini::cpu
