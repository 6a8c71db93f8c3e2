#include "ccl/job.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "ccl/checks.h"
#include "ccl/handles.h"
#include "ccl/staging.h"
#include "runtime/environment.h"
#include "runtime/host.h"
#include "runtime/registry.h"

namespace infini::ccl {
namespace {

struct Launcher {
  const char* name;
  const char* size_variable;
  const char* local_rank_variable;
  const char* local_size_variable;
  const char* backend;
  const char* option;
  const char* package;
};

constexpr std::array<Launcher, 2> kLaunchers = {{
    {"Open MPI", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "ompi", "WITH_OMPI", "libopenmpi-dev"},
    {"MPICH", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "mpich", "WITH_MPICH",
     "libmpich-dev"},
}};

// Null if there is none.
const Launcher* FindLauncher() {
  for (const Launcher& launcher : kLaunchers) {
    if (!EnvironmentText(launcher.size_variable).empty()) return &launcher;
  }
  return nullptr;
}

JobTransport& LoadTransport(const Launcher& launcher) {
  const rt::BackendStatus& status = rt::TryLoadBackend(launcher.backend);
  if (!status.installed) {
    Fail(Error::Kind::kNotSupported, "this process was started by ", launcher.name, "'s launcher (",
         launcher.size_variable, " is set), but the ", launcher.backend,
         " backend is not built in; install ", launcher.name,
         " with its headers (Debian: ", launcher.package, ") and build again with ",
         launcher.option, "=ON");
  }
  if (status.backend == nullptr) {
    throw CommError(infinicclSystemError, Concat("the ", launcher.backend,
                                                 " backend could not be loaded: ", status.error));
  }
  return static_cast<JobTransport&>(*status.backend->transports.front());
}

std::atomic<JobTransport*> started{nullptr};

bool IsMpiForced() {
  const std::string_view choice = EnvironmentText("INFINI_CCL_TRANSPORT");
  if (!choice.empty() && choice != "auto" && choice != "mpi") {
    FailValue("INFINI_CCL_TRANSPORT must be auto or mpi, but is '", choice, "'");
  }
  return choice == "mpi";
}

// What each process tells the others before they choose a transport.
struct Introduction {
  // Equal for processes that can share memory: one kernel, network namespace and user.
  std::array<char, 126> host{};
  bool forces_mpi = false;
  rt::Device::Type platform = rt::Device::Type::kCpu;
  // Its platform's best transport takes its device.
  bool has_transport = false;
};

Introduction Introduce(rt::Device device) {
  const std::vector<Transport*>& transports = rt::PlatformBackend(device.type()).transports;
  const bool has_transport =
      !transports.empty() && transports.front()->Declines({&device, 1}) == nullptr;
  Introduction own{{}, IsMpiForced(), device.type(), has_transport};
  Concat(rt::HostIdentity(), geteuid()).copy(own.host.data(), own.host.size());
  return own;
}

template <typename T>
std::vector<T> GatherFromAll(Endpoint& endpoint, const T& own, int ranks) {
  std::vector<T> all(ranks);
  endpoint.Run({{.collective = Collective::kAllGather, .count = sizeof(T)}, &own, all.data()});
  return all;
}

// Whether the step succeeded on every process.
template <typename Step>
bool AllSucceed(Endpoint& job, int ranks, const Step& step) {
  char succeeded = 0;
  try {
    step();
    succeeded = 1;
  } catch (const CommError&) {  // NOLINT(bugprone-empty-catch): the job's transport serves.
  } catch (const Error&) {      // NOLINT(bugprone-empty-catch)
  }
  return std::ranges::count(GatherFromAll(job, succeeded, ranks), 0) == 0;
}

// All processes move `link` to the best transport of `device`'s platform, or none does.
bool TryOwnTransport(Link& link, JobPlace place, rt::Device device, Options options) {
  Transport& own = *rt::PlatformBackend(device.type()).transports.front();
  Endpoint& job = *link.endpoint;
  IdBytes id{};
  const auto make_id = [&] {
    if (place.rank == 0) own.MakeId(id);
  };
  if (!AllSucceed(job, place.size, make_id)) return false;
  job.Run({{.collective = Collective::kBroadcast, .count = id.size()}, id.data(), id.data()});
  options.spans_job = true;
  std::unique_ptr<Endpoint> endpoint;
  const auto connect = [&] {
    endpoint = own.ConnectRank(id, place.rank, place.size, device, options);
  };
  if (!AllSucceed(job, place.size, connect)) return false;
  link = {&own, std::move(endpoint)};
  return true;
}

}  // namespace

JobPlace StartJob(int* argc, char*** argv) {
  const Launcher* launcher = FindLauncher();
  if (launcher == nullptr) return {};
  JobTransport& transport = LoadTransport(*launcher);
  const JobPlace place = transport.Start(argc, argv);
  started = &transport;
  if (place.size != LaunchedSize()) {
    throw CommError(infinicclInvalidUsage, Concat(launcher->size_variable, " is ", LaunchedSize(),
                                                  ", but ", launcher->name, " sees ", place.size,
                                                  " processes; use the mpirun that belongs to it"));
  }
  return place;
}

void StopJob() {
  if (JobTransport* transport = started) transport->Stop(OptionsFromEnvironment());
}

int LaunchedSize() {
  const Launcher* launcher = FindLauncher();
  if (launcher == nullptr) return 1;
  return ParseNumber<int>(EnvironmentText(launcher->size_variable)).value_or(1);
}

int LaunchedLocalSize() {
  const Launcher* launcher = FindLauncher();
  if (launcher == nullptr) return 1;
  const int size = ParseNumber<int>(EnvironmentText(launcher->local_size_variable)).value_or(1);
  return size < 1 || size > LaunchedSize() ? 1 : size;
}

int LaunchedLocalRank() {
  const Launcher* launcher = FindLauncher();
  if (launcher == nullptr) return 0;
  const int rank = ParseNumber<int>(EnvironmentText(launcher->local_rank_variable)).value_or(0);
  if (rank < 0 || rank >= LaunchedSize()) {
    FailValue(launcher->local_rank_variable, " must be from 0 to ", LaunchedSize() - 1, ", but is ",
              rank);
  }
  return rank;
}

Link ConnectJob(int size, rt::Device device, const Options& options) {
  const Introduction own = Introduce(device);
  const JobPlace place = {StartJob().rank % size, size};
  Link link{started, started.load()->ConnectJob(size, options)};
  const std::vector<Introduction> all = GatherFromAll(*link.endpoint, own, place.size);
  const auto on_cpu = [](const Introduction& other) {
    return other.platform == rt::Device::Type::kCpu;
  };
  const auto may_use_vendor = [&](const Introduction& other) {
    return !on_cpu(other) && other.platform == own.platform && other.has_transport &&
           !other.forces_mpi;
  };
  const auto may_share = [&](const Introduction& other) {
    return other.host == own.host && !other.forces_mpi;
  };
  if (std::ranges::all_of(all, may_use_vendor) && TryOwnTransport(link, place, device, options)) {
    return link;
  }
  if (std::ranges::all_of(all, may_share)) TryOwnTransport(link, place, rt::Device(), options);
  // Staging cuts calls into pieces, so ranks on the CPU must do the same.
  if (std::ranges::all_of(all, on_cpu)) return link;
  return Stage(std::move(link.endpoint), place, device);
}

infinicclComm_t JoinPartOfJob(int size, rt::Device device) {
  Options options = OptionsFromEnvironment();
  options.first_in_job = StartJob().rank / size * size;
  Link link = ConnectJob(size, device, options);
  return Register(std::shared_ptr<Communicator>(new Communicator{
      StartJob().rank % size, size, device, link.transport, std::move(link.endpoint)}));
}

std::unique_ptr<Mailbox> ConnectMailbox() {
  StartJob();
  return started.load()->ConnectMailbox(OptionsFromEnvironment());
}

}  // namespace infini::ccl
