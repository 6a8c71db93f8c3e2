#pragma once

#include <unistd.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "llm/device/communicator.h"
#include "llm/device/mailboxes.h"
#include "llm/device/placement.h"
#include "llm/runner/layout.h"
#include "llm/runner/rank.h"
#include "llm/runner/rank_threads.h"
#include "llm/weights/checkpoint.h"

namespace infini::llm {

// The ranks that live in this process. One caller at a time.
class RankGroup {
 public:
  // `leads` is set for one of them, which delivers results to the caller.
  using Job = std::function<void(Rank& rank, bool leads)>;

  // Ranks take consecutive devices from `first` on. CPU ranks are placed on `nodes`.
  RankGroup(Device first, Layout layout,
            const std::vector<rt::NumaNode>& nodes = rt::NumaNodes(rt::AllowedCpus()));
  RankGroup(const RankGroup&) = delete;
  RankGroup& operator=(const RankGroup&) = delete;
  ~RankGroup();

  const Layout& layout() const { return layout_; }
  // The number of this process's first rank.
  std::size_t first() const { return first_; }
  bool SpansProcesses() const { return ranks_.size() < layout_.ranks(); }
  bool OnHost() const { return communicators_.front().device().type() == kHost.type(); }
  // The link to all other processes, if there are any.
  const Communicator* job() const;
  // A fork keeps only the calling thread, which is enough for a lone rank that has no other.
  bool IsOrphaned() const {
    return (layout_.ranks() > 1 || !threads_.empty()) && process_ != getpid();
  }
  void RequireOwnThreads() const;

  // Creates the ranks, with room for weights that they have yet to load. Returns the sum over the
  // ranks of all processes.
  Footprint Populate(const StackSpec& spec, const StoredTensors& stored, const Formats& formats);

  // For work without collectives, whose failure leaves the ranks usable.
  void RunApart(const Job& job);

  // For work with collectives. A rank that fails aborts its links, so that none waits for it, and
  // every later call fails.
  void RunTogether(const Job& job);

  // These two are for a pipeline. The first is `RunTogether`, but the ranks of one process may
  // still be at it when it returns; any other work waits for them.
  void StartTogether(Job job);
  // Calls `use` on the caller's thread, with the mailbox of this process's first rank.
  void WithMailbox(const std::function<void(Mailbox& mailbox)>& use);

 private:
  RankThreads::Job OnDevice(RankThreads::Job job);
  void OnDevices(const RankThreads::Job& job, const RankThreads::Job& on_failure = nullptr);
  // Until what has been started is done.
  void Settle();
  void RequireSound() const;
  // What the ranks of all processes hold, given what those of this one do.
  Footprint WithOtherProcesses(const Footprint& own);
  // The other stages of a job learn why it has failed.
  void RunAndTell(const Job& job, std::size_t index);
  void Abort(std::size_t index);

  Layout layout_;
  // Each to the ranks of its stage.
  std::vector<Communicator> communicators_;
  // Of a pipeline: the link of a whole job, and each rank's to other stages.
  std::optional<Communicator> whole_job_;
  std::vector<std::unique_ptr<Mailbox>> mailboxes_;
  std::size_t first_ = 0;
  std::vector<Placement> placements_;
  std::vector<std::unique_ptr<Rank>> ranks_;
  RankThreads threads_;
  pid_t process_ = getpid();
  bool has_started_ = false;
  bool aborted_ = false;
};

}  // namespace infini::llm
