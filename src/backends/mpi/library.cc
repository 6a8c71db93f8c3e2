#include "backends/mpi/library.h"

#include <array>
#include <thread>

#include "runtime/fork_safe_mutex.h"
#include "runtime/interrupts.h"

namespace infini::mpi {

using ccl::CommError;
using namespace std::chrono_literals;

std::unique_lock<std::mutex> LockLibrary() { return std::unique_lock(ForkSafeMutex<Patience>()); }

bool IsFinalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void RequireRunning() {
  if (IsFinalized()) {
    throw CommError(infinicclInvalidUsage, "MPI has been finalised, and cannot start again");
  }
}

void Check(const char* function, int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw CommError(infinicclSystemError, Concat(function, " failed: ", text.data()));
}

bool IsDone(MPI_Request& request) {
  int done = 0;
  Check("MPI_Test", MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

void Release(MPI_Request& request, bool is_receive) noexcept {
  if (request == MPI_REQUEST_NULL || IsFinalized()) return;
  if (is_receive) MPI_Cancel(&request);
  MPI_Request_free(&request);
}

void Patience::Pause() {
  const Clock::time_point now = Clock::now();
  if (now - checked_ > 50ms) {
    checked_ = now;
    rt::CheckForInterrupt();
  }
  // MPI moves data only while it is polled, so sleep comes late and stays short.
  if (now - start_ > 20ms) {
    std::this_thread::sleep_for(now - start_ > 1s ? 1000us : 100us);
  } else if (now - start_ > 20us) {
    std::this_thread::yield();
  }
}

std::string Lateness(int rank, const ccl::Options& options) {
  return Concat("rank ", options.NameOf(rank), " waited ", options.timeout.count(),
                " s (INFINI_CCL_TIMEOUT) for ");
}

void Await(MPI_Request request, int rank, const ccl::Options& options, const char* goal) {
  for (Patience patience; patience.waited() <= options.timeout; patience.Pause()) {
    const auto lock = LockLibrary();
    RequireRunning();
    if (IsDone(request)) return;
  }
  throw CommError(infinicclRemoteError, Lateness(rank, options) + goal);
}

}  // namespace infini::mpi
