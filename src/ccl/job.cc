#include "ccl/job.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "ccl/checks.h"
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
  const char* backend;
  const char* option;
  const char* package;
};

constexpr std::array<Launcher, 2> kLaunchers = {{
    {"Open MPI", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "ompi", "WITH_OMPI",
     "libopenmpi-dev"},
    {"MPICH", "PMI_SIZE", "MPI_LOCALRANKID", "mpich", "WITH_MPICH", "libmpich-dev"},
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
  bool on_device = false;
};

Introduction Introduce(rt::Device device) {
  Introduction own{{}, IsMpiForced(), device.type() != rt::Device::Type::kCpu};
  Concat(rt::HostIdentity(), geteuid()).copy(own.host.data(), own.host.size());
  return own;
}

template <typename T>
std::vector<T> GatherFromAll(Endpoint& endpoint, const T& own, int ranks) {
  std::vector<T> all(ranks);
  endpoint.Run({{.collective = Collective::kAllGather, .count = sizeof(T)}, &own, all.data()});
  return all;
}

// All processes move `link` to the CPU's own transport, or none does.
void TrySharedMemory(Link& link, JobPlace place, const Options& options) {
  Transport& shared = *rt::PlatformBackend(rt::Device::Type::kCpu).transports.front();
  IdBytes id{};
  if (place.rank == 0) shared.MakeId(id);
  link.endpoint->Run(
      {{.collective = Collective::kBroadcast, .count = id.size()}, id.data(), id.data()});
  std::unique_ptr<Endpoint> endpoint;
  try {
    endpoint = shared.ConnectRank(id, place.rank, place.size, {rt::Device::Type::kCpu, 0}, options);
  } catch (const CommError&) {  // NOLINT(bugprone-empty-catch): the job's transport serves.
  } catch (const Error&) {      // NOLINT(bugprone-empty-catch)
  }
  const char connected = endpoint != nullptr ? 1 : 0;
  if (std::ranges::count(GatherFromAll(*link.endpoint, connected, place.size), 0) == 0) {
    link = {&shared, std::move(endpoint)};
  }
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

Link ConnectJob(rt::Device device, const Options& options) {
  const Introduction own = Introduce(device);
  const JobPlace place = StartJob();
  Link link{started, started.load()->ConnectJob(options)};
  const std::vector<Introduction> all = GatherFromAll(*link.endpoint, own, place.size);
  const auto may_share = [&](const Introduction& other) {
    return other.host == own.host && !other.forces_mpi;
  };
  if (std::ranges::all_of(all, may_share)) TrySharedMemory(link, place, options);
  // Staging cuts calls into pieces, so ranks on the CPU must do the same.
  if (std::ranges::none_of(all, &Introduction::on_device)) return link;
  return Stage(std::move(link.endpoint), place, device);
}

}  // namespace infini::ccl
