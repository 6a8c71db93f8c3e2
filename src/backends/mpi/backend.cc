// The job of an MPI launcher. This source is built once for each family of MPI.
#include "runtime/backend.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <limits>
#include <list>
#include <map>

#include "backends/mpi/leaving.h"
#include "backends/mpi/mailbox.h"
#include "backends/mpi/task.h"

namespace infini::mpi {
namespace {

class MpiEndpoint final : public ccl::Endpoint {
 public:
  explicit MpiEndpoint(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}

  Channel& channel() { return *channel_; }

  void Run(const ccl::Call& call) override {
    std::vector<Lane> lanes(1);
    lanes.front().emplace_back(*channel_, call);
    Drive(lanes);
  }

  void Abort() override {
    const auto lock = LockLibrary();
    channel_->Fail(infinicclRemoteError,
                   Concat("rank ", channel_->NameOf(channel_->rank()), " was aborted"));
  }

 private:
  std::unique_ptr<Channel> channel_;
};

class Mpi final : public ccl::JobTransport {
 public:
  ccl::JobPlace Start(int* argc, char*** argv) override {
    const auto lock = LockLibrary();
    RequireRunning();
    int initialized = 0;
    Check("MPI_Initialized", MPI_Initialized(&initialized));
    if (initialized == 0) {
      const bool has_arguments = argc != nullptr && argv != nullptr;
      int provided = 0;
      Check("MPI_Init_thread",
            MPI_Init_thread(has_arguments ? argc : nullptr, has_arguments ? argv : nullptr,
                            MPI_THREAD_SERIALIZED, &provided));
      owner_ = getpid();
      on_exit(StopAtExit, this);
      // An error that MPI cannot tie to a communicator goes to one of these.
      for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) ReturnErrors(comm);
    }
    Check("MPI_Comm_rank", MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank));
    Check("MPI_Comm_size", MPI_Comm_size(MPI_COMM_WORLD, &place_.size));
    return place_;
  }

  void Stop(const ccl::Options& options) override {
    auto lock = LockLibrary();
    if (owner_ != getpid() || IsFinalized()) return;
    // A second farewell would match none.
    owner_ = 0;
    const ccl::JobPlace place = place_;
    lock.unlock();
    FinalizeWithOthers(place, options);
  }

  std::unique_ptr<ccl::Endpoint> ConnectJob(int size, const ccl::Options& options) override {
    return std::make_unique<MpiEndpoint>(Connect(size, options));
  }

  std::unique_ptr<ccl::Mailbox> ConnectMailbox(const ccl::Options& options) override {
    return MakeMailbox(Connect(place_.size, options));
  }

  void RunGroup(std::span<const ccl::Submission> submissions) override {
    std::map<std::pair<ccl::Endpoint*, std::size_t>, std::size_t> indices;
    std::vector<Lane> lanes;
    for (const auto& [endpoint, call] : submissions) {
      const auto [entry, is_new] = indices.try_emplace({endpoint, call.lane()}, lanes.size());
      if (is_new) lanes.emplace_back();
      lanes[entry->second].emplace_back(static_cast<MpiEndpoint*>(endpoint)->channel(), call);
    }
    Drive(lanes);
  }

 private:
  // Groups share a duplicate of the world, since MPI cannot split one without blocking.
  std::unique_ptr<Channel> Connect(int size, const ccl::Options& options) {
    auto lock = LockLibrary();
    RequireRunning();
    const ccl::JobPlace place = place_;
    MPI_Comm& comm = duplicates_.emplace_back();
    MPI_Request request = MPI_REQUEST_NULL;
    Check("MPI_Comm_idup", MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request));
    lock.unlock();
    Await(request, place.rank, options, "the job's other processes to make the group");
    lock.lock();
    MPI_Comm made = comm;
    duplicates_.remove_if([&](const MPI_Comm& other) { return &other == &comm; });
    ReturnErrors(made);
    lock.unlock();
    const ccl::JobPlace own = {place.rank % size, size};
    return std::make_unique<Channel>(made, place.rank - own.rank, own, options);
  }

  static void ReturnErrors(MPI_Comm comm) {
    Check("MPI_Comm_set_errhandler", MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN));
  }

  // A launcher takes an exit without MPI_Finalize for a failure, and ends the other processes.
  // After a failure that is what should happen. The others may have long to run.
  static void StopAtExit(int status, void* self) {
    try {
      constexpr std::chrono::duration<double> kForever(std::numeric_limits<double>::max());
      if (status == 0) static_cast<Mpi*>(self)->Stop({kForever});
    } catch (...) {  // NOLINT(bugprone-empty-catch): the launcher reports it.
    }
  }

  ccl::JobPlace place_;
  // The process that started MPI through this library, and has yet to finalise it.
  pid_t owner_ = 0;
  // Those being made. MPI may still write to one whose wait was given up.
  std::list<MPI_Comm> duplicates_;
};

std::string LibraryVersion() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  Check("MPI_Get_library_version", MPI_Get_library_version(text.data(), &length));
  std::string version(text.data());
  version = version.substr(0, version.find_first_of(",\n"));
  std::erase(version, '\t');
  return version;
}

void Initialize(rt::Backend& backend) {
  backend.details.emplace_back("library", LibraryVersion());
  backend.transports.push_back(new Mpi);
}

}  // namespace
}  // namespace infini::mpi

INFINI_BACKEND(infini::mpi::Initialize);
