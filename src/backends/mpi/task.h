// One call, as pieces that strands take in turns. MPI's own reductions neither know 16-bit floats
// nor keep rank order, and none of its collectives can be given up or sees a disagreement.
//
// MPI sees only the channel's memory, so a call that fails leaves nothing writing to the caller's.
#pragma once

#include <cstddef>
#include <list>
#include <vector>

#include "backends/mpi/strand.h"

namespace infini::mpi {

// All but the constructor need the library's lock.
class Task {
 public:
  Task(Channel& channel, const ccl::Call& call)
      : channel_(channel), call_(call), route_(call.signature, channel.ranks()) {}
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task() = default;

  Channel& channel() const { return channel_; }
  bool done() const { return done_; }

  // Does what it can without waiting, and says whether that was anything.
  bool Advance();

  // Fails the group, unless the task is done, and lets go of its requests.
  void Abandon(infinicclResult_t result, std::string_view reason) noexcept;

 private:
  void Start();
  bool AdvanceStrand(Strand& strand);
  void CheckDeadline();

  Channel& channel_;
  ccl::Call call_;
  Route route_;
  std::vector<Strand> strands_;
  Patience::Clock::time_point moved_;
  bool is_agreed_ = false;
  bool done_ = false;
};

// Its tasks run in order, beside those of other lanes.
using Lane = std::list<Task>;

// Runs the tasks to their end.
void Drive(std::vector<Lane>& lanes);

}  // namespace infini::mpi
