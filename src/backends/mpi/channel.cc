#include "backends/mpi/channel.h"

#include <tuple>

namespace infini::mpi {

Channel::Channel(MPI_Comm comm, ccl::JobPlace place, const ccl::Options& options)
    : comm_(comm), place_(place), options_(options) {
  exposed_->lanes.resize(2 * place.size + 1);
}

Channel::~Channel() {
  const auto lock = LockLibrary();
  if (IsFinalized()) return;
  if (HasFailed()) {
    // The communicator stays too, or a new one might receive what was sent on it.
    std::ignore = exposed_.release();
  } else {
    MPI_Comm_free(&comm_);
  }
}

std::byte* Channel::Memory(std::size_t lane, std::size_t size) {
  auto& memory = exposed_->lanes[lane];
  if (!memory) memory.reset(new std::byte[size]);
  return memory.get();
}

void Channel::RequireSound() const {
  if (HasFailed()) throw ccl::CommError(exposed_->failure.result, exposed_->failure.reason.data());
  RequireRunning();
}

void Channel::Listen() {
  int found = 0;
  MPI_Status status;
  Check("MPI_Iprobe", MPI_Iprobe(MPI_ANY_SOURCE, kFailureTag, comm_, &found, &status));
  if (found == 0) return;
  Check("MPI_Recv", MPI_Recv(&exposed_->failure, sizeof(Failure), MPI_BYTE, status.MPI_SOURCE,
                             kFailureTag, comm_, MPI_STATUS_IGNORE));
  RequireSound();
}

void Channel::Fail(infinicclResult_t result, std::string_view reason) noexcept {
  if (HasFailed()) return;
  Failure& failure = exposed_->failure;
  failure.result = result;
  reason.copy(failure.reason.data(), failure.reason.size() - 1);
  if (IsFinalized()) return;
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer == rank()) continue;
    MPI_Request request = MPI_REQUEST_NULL;
    const int status =
        MPI_Isend(&failure, sizeof(failure), MPI_BYTE, peer, kFailureTag, comm_, &request);
    if (status == MPI_SUCCESS) MPI_Request_free(&request);
  }
}

}  // namespace infini::mpi
