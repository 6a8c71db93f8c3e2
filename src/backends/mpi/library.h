// Calling MPI: one thread at a time, with failures thrown, and never blocking on another process.
#pragma once

#include <mpi.h>

#include <chrono>
#include <mutex>
#include <string>

#include "ccl/transport.h"

namespace infini::mpi {

// Held around every call of MPI.
std::unique_lock<std::mutex> LockLibrary();

// These need the lock. MPI ends a process that calls it once it has been finalised.
bool IsFinalized();
void RequireRunning();
void Check(const char* function, int status);
bool IsDone(MPI_Request& request);
// Lets go of a request that may not be done.
void Release(MPI_Request& request, bool is_receive) noexcept;

// The pauses between polls. It spins briefly, then yields, then sleeps.
class Patience {
 public:
  using Clock = std::chrono::steady_clock;

  // Throws what the thread's interrupt check does.
  void Pause();
  // After progress.
  void Renew() { start_ = Clock::now(); }
  Clock::duration waited() const { return Clock::now() - start_; }

 private:
  Clock::time_point start_ = Clock::now();
  Clock::time_point checked_ = start_;
};

// The start of the message of a missed deadline.
std::string Lateness(int rank, const ccl::Options& options);

// Waits, without the lock, for a collective of the whole job. `goal` completes "waited for".
void Await(MPI_Request request, int rank, const ccl::Options& options, const char* goal);

}  // namespace infini::mpi
