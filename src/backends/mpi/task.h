// One call, as rounds of nonblocking sends and receives. MPI's own reductions neither know 16-bit
// floats nor keep rank order, and its collectives cannot be given up at a deadline.
//
// MPI sees only the channel's memory, so a call that fails leaves nothing writing to the caller's.
#pragma once

#include <cstddef>
#include <vector>

#include "backends/mpi/channel.h"
#include "ccl/pieces.h"

namespace infini::mpi {

// All but the constructor need the library's lock.
class Task {
 public:
  Task(Channel& channel, const ccl::Call& call);

  Channel& channel() const { return *channel_; }
  bool done() const { return done_; }

  // Does what it can without waiting, and says whether that was anything.
  bool Advance();

  // Fails the group, unless the task is done, and lets go of its requests.
  void Abandon(infinicclResult_t result, std::string_view reason) noexcept;

 private:
  struct Transfer {
    MPI_Request request;
    int peer;
    bool incoming;
  };

  // Each slot holds the call's signature, then data.
  std::byte* Slot(int index) const;
  std::byte* Inbox(int peer) const;
  std::byte* Outbox(int peer) const;
  const std::byte* Input(int block) const;
  std::byte* Output(int block) const;

  // The part of the piece that goes to `rank` in the first round.
  ccl::Slice ShareOf(int rank) const;

  void StartRound();
  void StartCollectiveRound();
  void FinishRound();
  void FinishCollectiveRound();
  void Combine(std::byte* output, std::size_t size) const;
  void Send(std::byte* data, std::size_t size, int peer);
  void Receive(int peer);
  void CheckAgreement(int peer) const;
  bool Poll();

  Channel* channel_;
  ccl::Call call_;
  std::size_t capacity_;
  // Each rank combines a slice, and a second round spreads the slices. Otherwise one round does.
  bool sliced_;
  ccl::Pieces pieces_;
  std::byte* memory_ = nullptr;
  std::vector<Transfer> transfers_;
  Patience::Clock::time_point round_start_;
  bool spreading_ = false;
  bool done_ = false;
};

// Runs tasks to their end. Each list is a lane: its tasks run in order, beside those of the others.
void Drive(std::vector<std::vector<Task>>& lanes);

}  // namespace infini::mpi
