#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "backends/mpi/library.h"
#include "ccl/job_transport.h"

namespace infini::mpi {

// A call has up to that many pieces under way at once, each with a tag of its own.
inline constexpr int kMostStrands = 8;

enum Tag : std::uint8_t {
  kCollectiveTag = 0,
  kMessageTag = kMostStrands,
  kFailureTag = 2 * kMostStrands,
  kRollCallTag,
  kPresenceTag,
};

// One rank's end of a group: an MPI communicator, the memory that its requests use, and how it
// failed. The library's lock guards it.
class Channel {
 public:
  // Takes over `comm`, in which the group's ranks start at `first`.
  Channel(MPI_Comm comm, int first, ccl::JobPlace place, const ccl::Options& options);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  // Takes the lock itself.
  ~Channel();

  int rank() const { return place_.rank; }
  int ranks() const { return place_.size; }
  const ccl::Options& options() const { return options_; }
  int NameOf(int rank) const { return options_.NameOf(rank); }

  // A lane always asks for the same size.
  std::byte* Memory(std::size_t lane, std::size_t size);

  // If it `awaits_receive`, the send is done only once its receive has begun.
  MPI_Request Send(const void* data, std::size_t size, int peer, int tag,
                   bool awaits_receive = false) const;
  MPI_Request Receive(void* data, std::size_t size, int peer, int tag) const;

  bool HasFailed() const { return exposed_->failure.result != infinicclSuccess; }
  // Throws once the group has failed.
  void RequireSound() const;
  // The first failure stays, and the other ranks are told of it.
  void Fail(infinicclResult_t result, std::string_view reason) noexcept;

  // Call it again and again in a wait that has lasted that long. It throws if another rank has
  // failed, and says whether the deadline has passed.
  bool IsOverdue(Patience::Clock::duration waited);

  // An awaited rank may be waiting in its turn. So shortly before the deadline all are asked
  // whether they wait, and these are the ones that have not said so.
  const std::set<int>& silent_ranks() const { return silent_; }

  // For one on which messages may be left unreceived: a new one must not get them.
  void KeepCommunicator() { keeps_communicator_ = true; }

 private:
  struct Failure {
    infinicclResult_t result = infinicclSuccess;
    std::array<char, 500> reason{};
  };

  // What MPI may go on using after a failure, since a send cannot be cancelled.
  struct Exposed {
    Failure failure;
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): pages that are never used stay untouched.
    std::vector<std::unique_ptr<std::byte[]>> lanes;
  };

  // These send without waiting, and without a word if that fails.
  void Notify(int peer, Tag tag, const void* data = nullptr, std::size_t size = 0) const noexcept;
  void NotifyAll(Tag tag, const void* data = nullptr, std::size_t size = 0) const noexcept;
  // The rank whose notice it has received, or -1.
  int TakeNotice(Tag tag, void* data = nullptr, std::size_t size = 0) const;
  void CallRoll(Patience::Clock::duration waited);

  MPI_Comm comm_;
  int first_;
  ccl::JobPlace place_;
  ccl::Options options_;
  std::unique_ptr<Exposed> exposed_ = std::make_unique<Exposed>();
  Patience::Clock::time_point roll_called_;
  std::set<int> silent_;
  bool keeps_communicator_ = false;
};

}  // namespace infini::mpi
