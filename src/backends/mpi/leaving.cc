// Before 4.2, MPICH over UCX finalises in two steps. It flushes each connection that it has sent
// on, which over TCP takes an answer from the peer. Then it blocks in the launcher's barrier, where
// it answers nobody. So it hangs if a peer gets there before this process has begun to flush.
//
// No peer can, if it needs an answer from this process, and none is given before MPI_Finalize.
// Hence all send to all, and then meet at the launcher, which takes no polling of MPI.
#include "backends/mpi/leaving.h"

#include <sys/socket.h>

#include <cerrno>
#include <string_view>
#include <vector>

#include "backends/mpi/library.h"
#include "runtime/environment.h"

namespace infini::mpi {
namespace {

#if defined(MPICH) && MPICH_NUMVERSION < 40200000
constexpr bool kFlushesCanHang = true;
#else
constexpr bool kFlushesCanHang = false;
#endif

std::vector<MPI_Request> StartFarewells(ccl::JobPlace place) {
  // The highest that every MPI has.
  constexpr int kTag = 32767;
  const auto lock = LockLibrary();
  std::vector<MPI_Request> requests;
  Check("MPI_Ibarrier", MPI_Ibarrier(MPI_COMM_WORLD, &requests.emplace_back()));
  for (int peer = 0; kFlushesCanHang && peer < place.size; ++peer) {
    Check("a receive",
          MPI_Irecv(nullptr, 0, MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &requests.emplace_back()));
    Check("a send",
          MPI_Isend(nullptr, 0, MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &requests.emplace_back()));
  }
  return requests;
}

// The barrier of the PMI-1 protocol, which MPICH's own launcher speaks on this socket.
void MeetAtLauncher() {
  const auto socket = ParseNumber<int>(EnvironmentText("PMI_FD"));
  if (!socket || EnvironmentText("MPI_LOCALNRANKS").empty()) return;
  constexpr std::string_view kRequest = "cmd=barrier_in\n";
  if (send(*socket, kRequest.data(), kRequest.size(), MSG_NOSIGNAL) < 0) return;
  for (char next = 0; next != '\n';) {
    const ssize_t count = recv(*socket, &next, 1, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return;
  }
}

}  // namespace

void FinalizeWithOthers(ccl::JobPlace place, const ccl::Options& options) {
  for (MPI_Request request : StartFarewells(place)) {
    Await(request, place.rank, options, "the job's other processes to finalise");
  }
  const auto lock = LockLibrary();
  if (kFlushesCanHang) MeetAtLauncher();
  Check("MPI_Finalize", MPI_Finalize());
}

}  // namespace infini::mpi
