#include "backends/mpi/channel.h"

#include <algorithm>
#include <tuple>

namespace infini::mpi {

using namespace std::chrono_literals;

Channel::Channel(MPI_Comm comm, int first, ccl::JobPlace place, const ccl::Options& options)
    : comm_(comm), first_(first), place_(place), options_(options) {
  exposed_->lanes.resize(2 * place.size + 1);
}

Channel::~Channel() {
  const auto lock = LockLibrary();
  if (IsFinalized()) return;
  if (HasFailed()) {
    std::ignore = exposed_.release();
  } else if (!keeps_communicator_) {
    MPI_Comm_free(&comm_);
  }
}

std::byte* Channel::Memory(std::size_t lane, std::size_t size) {
  auto& memory = exposed_->lanes[lane];
  constexpr std::size_t kLine = 64;
  if (!memory) memory.reset(new std::byte[size + kLine]);
  return memory.get() + -reinterpret_cast<std::uintptr_t>(memory.get()) % kLine;
}

MPI_Request Channel::Send(const void* data, std::size_t size, int peer, int tag,
                          bool awaits_receive) const {
  MPI_Request request = MPI_REQUEST_NULL;
  Check("a send", (awaits_receive ? MPI_Issend : MPI_Isend)(data, static_cast<int>(size), MPI_BYTE,
                                                            first_ + peer, tag, comm_, &request));
  return request;
}

MPI_Request Channel::Receive(void* data, std::size_t size, int peer, int tag) const {
  MPI_Request request = MPI_REQUEST_NULL;
  Check("a receive",
        MPI_Irecv(data, static_cast<int>(size), MPI_BYTE, first_ + peer, tag, comm_, &request));
  return request;
}

void Channel::RequireSound() const {
  if (HasFailed()) throw ccl::CommError(exposed_->failure.result, exposed_->failure.reason.data());
  RequireRunning();
}

void Channel::Fail(infinicclResult_t result, std::string_view reason) noexcept {
  if (HasFailed()) return;
  Failure& failure = exposed_->failure;
  failure.result = result;
  reason.copy(failure.reason.data(), failure.reason.size() - 1);
  if (!IsFinalized()) NotifyAll(kFailureTag, &failure, sizeof(failure));
}

bool Channel::IsOverdue(Patience::Clock::duration waited) {
  if (waited > 1ms) {
    if (TakeNotice(kFailureTag, &exposed_->failure, sizeof(Failure)) >= 0) RequireSound();
    if (const int caller = TakeNotice(kRollCallTag); caller >= 0) Notify(caller, kPresenceTag);
  }
  const auto time_to_answer = std::min<std::chrono::duration<double>>(1s, options_.timeout / 2);
  if (waited > options_.timeout - time_to_answer) CallRoll(waited);
  return waited > options_.timeout;
}

void Channel::CallRoll(Patience::Clock::duration waited) {
  for (int peer = 0; (peer = TakeNotice(kPresenceTag)) >= 0;) silent_.erase(peer);
  const Patience::Clock::time_point now = Patience::Clock::now();
  if (roll_called_ > now - waited) return;
  roll_called_ = now;
  KeepCommunicator();
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer != rank()) silent_.insert(peer);
  }
  NotifyAll(kRollCallTag);
}

void Channel::Notify(int peer, Tag tag, const void* data, std::size_t size) const noexcept {
  MPI_Request request = MPI_REQUEST_NULL;
  const int status =
      MPI_Isend(data, static_cast<int>(size), MPI_BYTE, first_ + peer, tag, comm_, &request);
  if (status == MPI_SUCCESS) MPI_Request_free(&request);
}

void Channel::NotifyAll(Tag tag, const void* data, std::size_t size) const noexcept {
  for (int peer = 0; peer < ranks(); ++peer) {
    if (peer != rank()) Notify(peer, tag, data, size);
  }
}

int Channel::TakeNotice(Tag tag, void* data, std::size_t size) const {
  int found = 0;
  MPI_Status status;
  Check("MPI_Iprobe", MPI_Iprobe(MPI_ANY_SOURCE, tag, comm_, &found, &status));
  if (found == 0) return -1;
  Check("MPI_Recv", MPI_Recv(data, static_cast<int>(size), MPI_BYTE, status.MPI_SOURCE, tag, comm_,
                             MPI_STATUS_IGNORE));
  return status.MPI_SOURCE - first_;
}

}  // namespace infini::mpi
