#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/cpu/collectives/copies.h"
#include "backends/cpu/collectives/presence.h"
#include "backends/cpu/collectives/segment.h"
#include "backends/cpu/collectives/staging_copy.h"
#include "backends/cpu/collectives/tuning.h"
#include "ccl/transport.h"

namespace infini::cpu {

// One rank's hold on its group: the shared memory, the group's fate, and access to peers' buffers.
class Member {
 public:
  // `presence` is null for a group made within one process.
  Member(std::shared_ptr<Segment> segment, std::shared_ptr<Presence> presence, int rank,
         const ccl::Options& options);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member();

  int rank() const { return rank_; }
  int ranks() const { return segment_->ranks(); }
  const Segment& segment() const { return *segment_; }
  Seat& seat() const { return segment_->seat(rank_); }
  std::chrono::duration<double> timeout() const { return options_.timeout; }
  int NameOf(int rank) const { return options_.NameOf(rank); }
  const Tuning& tuning() const { return tuning_; }

  // Learning about the others takes two steps, each after all ranks have done the one before.
  void ProbePeers();
  void LearnReach();

  // Whether all ranks are threads of one process; and whether all at least read each other.
  bool shares_addresses() const { return shares_addresses_; }
  bool reads_peers() const { return reads_peers_; }
  bool IsLocal(int peer) const { return segment_->seat(peer).process == seat().process; }

  // Fills in the rank's part of a post, then tells the others.
  void Publish(Post& post, std::uint64_t number) const {
    post.number.store(number);
    Notify();
  }
  void Notify() const { segment_->header().signal.Notify(); }

  bool HasFailed() const { return segment_->header().failed_by.load() != 0; }
  bool HasLeft(int peer) const { return segment_->seat(peer).state.load() == Seat::State::kLeft; }
  bool HasDied(int peer) const;

  // Every later call of every rank throws the first reason given.
  void Fail(infinicclResult_t result, std::string_view reason) noexcept;
  [[noreturn]] void ThrowFailure() const;

  // Runs `access`, which uses other ranks' buffers, unless the group has failed. A rank whose call
  // fails first waits for these to end, so no buffer is touched once its call has returned.
  template <typename Access>
  void WithPeerBuffers(const Access& access) const {
    seat().accesses.fetch_add(1);
    const std::unique_ptr<const Member, void (*)(const Member*)> end(
        this, [](const Member* self) { self->seat().accesses.fetch_sub(1); });
    if (HasFailed()) ThrowFailure();
    access();
  }
  void AwaitPeerAccesses() const noexcept;

  // Copy into the segment for others to read, and out of it what another has put there.
  void Put(std::byte* to, const std::byte* from, std::size_t size) const {
    if (size >= kLeastLongCopy && tuning_.has_far_caches) return CopyForReader(to, from, size);
    CopyBytes(to, from, size);
  }
  void Get(std::byte* to, const std::byte* from, std::size_t size) const {
    if (size >= kLeastLongCopy && tuning_.has_far_caches) return CopyByLines(to, from, size);
    CopyBytes(to, from, size);
  }

  // Copies from a peer's own memory; within `WithPeerBuffers`, and only if `reads_peers`.
  void Pull(int peer, std::byte* to, const std::byte* from, std::size_t size);

  // How far the rank has got: its posts, and its messages to and from each peer.
  std::uint64_t posts = 0;
  std::vector<std::uint64_t> sends;
  std::vector<std::uint64_t> receives;
  // Room for the lists that a reduction takes.
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

 private:
  bool TryRead(int peer, void* to, const void* from, std::size_t size) const;

  std::shared_ptr<Segment> segment_;
  std::shared_ptr<Presence> presence_;
  int rank_;
  ccl::Options options_;
  Tuning tuning_ = CurrentTuning();
  std::vector<pid_t> pids_;
  bool shares_addresses_;
  bool reads_peers_;
  int fork_count_;
  std::once_flag failing_;
};

}  // namespace infini::cpu
