// Our collectives and MPI's, in turns in the same processes. benchmarks/collectives.py starts it:
//   mpirun -n RANKS collectives NAME:BYTES...
// For each it prints: name, bytes per block, our seconds, MPI's seconds, our wrong elements.

#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "infini/rt.h"
#include "infiniccl/infiniccl.h"

namespace {

using Clock = std::chrono::steady_clock;

struct Rank {
  int rank;
  int ranks;
  infinicclComm_t comm;
  int count = 0;
  float* send = nullptr;
  float* recv = nullptr;

  int partner() const { return rank ^ 1; }
};

using Call = std::function<void(const Rank&)>;

struct Collective {
  Call ours;
  Call mpi;
  // Whether `send` and `recv` hold a block per rank; and whether the result lands in `send`.
  bool scatters = false;
  bool gathers = false;
  bool in_place = false;
  // The sum of the ranks that block `block` of the result comes from, and their number.
  std::function<std::pair<int, int>(const Rank&, int block)> sources;
};

void Check(infinicclResult_t result) {
  if (result == infinicclSuccess) return;
  std::fprintf(stderr, "%s\n", infinicclGetLastError(nullptr));
  MPI_Abort(MPI_COMM_WORLD, 1);
}

std::map<std::string, Collective> Collectives() {
  constexpr auto kType = infinicclFloat32;
  constexpr auto kSum = infinicclSum;
  using R = const Rank&;
  const auto all = [](R r, int) { return std::pair(r.ranks * (r.ranks - 1) / 2, r.ranks); };
  const auto root = [](R, int) { return std::pair(0, 1); };
  const auto each = [](R, int block) { return std::pair(block, 1); };
  const auto partner = [](R r, int) { return std::pair(r.partner(), 1); };
  const auto at_root = [](auto sources) {
    return [=](R r, int block) { return r.rank == 0 ? sources(r, block) : std::pair(0, 0); };
  };
  const auto ours_send = [](R r) {
    Check(infinicclSend(r.send, r.count, kType, r.partner(), r.comm, nullptr));
  };
  const auto ours_recv = [](R r) {
    Check(infinicclRecv(r.recv, r.count, kType, r.partner(), r.comm, nullptr));
  };
  const auto mpi_send = [](R r) {
    MPI_Send(r.send, r.count, MPI_FLOAT, r.partner(), 0, MPI_COMM_WORLD);
  };
  const auto mpi_recv = [](R r) {
    MPI_Recv(r.recv, r.count, MPI_FLOAT, r.partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  const auto round_trip = [](auto send, auto recv) {
    return [=](R r) { r.rank % 2 == 0 ? (send(r), recv(r)) : (recv(r), send(r)); };
  };
  return {
      {"AllReduce",
       {[](R r) {
          Check(infinicclAllReduce(r.send, r.recv, r.count, kType, kSum, r.comm, nullptr));
        },
        [](R r) { MPI_Allreduce(r.send, r.recv, r.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); },
        false, false, false, all}},
      {"AllReduceInPlace",
       {[](R r) {
          Check(infinicclAllReduce(r.send, r.send, r.count, kType, kSum, r.comm, nullptr));
        },
        [](R r) {
          MPI_Allreduce(MPI_IN_PLACE, r.send, r.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        },
        false, false, true, all}},
      {"Reduce",
       {[](R r) {
          Check(infinicclReduce(r.send, r.recv, r.count, kType, kSum, 0, r.comm, nullptr));
        },
        [](R r) { MPI_Reduce(r.send, r.recv, r.count, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD); },
        false, false, false, at_root(all)}},
      {"ReduceScatter",
       {[](R r) {
          Check(infinicclReduceScatter(r.send, r.recv, r.count, kType, kSum, r.comm, nullptr));
        },
        [](R r) {
          MPI_Reduce_scatter_block(r.send, r.recv, r.count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        },
        true, false, false, all}},
      {"Bcast",
       {[](R r) { Check(infinicclBcast(r.send, r.count, kType, 0, r.comm, nullptr)); },
        [](R r) { MPI_Bcast(r.send, r.count, MPI_FLOAT, 0, MPI_COMM_WORLD); }, false, false, true,
        root}},
      {"AllGather",
       {[](R r) { Check(infinicclAllGather(r.send, r.recv, r.count, kType, r.comm, nullptr)); },
        [](R r) {
          MPI_Allgather(r.send, r.count, MPI_FLOAT, r.recv, r.count, MPI_FLOAT, MPI_COMM_WORLD);
        },
        false, true, false, each}},
      {"Gather",
       {[](R r) { Check(infinicclGather(r.send, r.recv, r.count, kType, 0, r.comm, nullptr)); },
        [](R r) {
          MPI_Gather(r.send, r.count, MPI_FLOAT, r.recv, r.count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        },
        false, true, false, at_root(each)}},
      {"Scatter",
       {[](R r) { Check(infinicclScatter(r.send, r.recv, r.count, kType, 0, r.comm, nullptr)); },
        [](R r) {
          MPI_Scatter(r.send, r.count, MPI_FLOAT, r.recv, r.count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        },
        true, false, false, root}},
      {"AllToAll",
       {[](R r) { Check(infinicclAllToAll(r.send, r.recv, r.count, kType, r.comm, nullptr)); },
        [](R r) {
          MPI_Alltoall(r.send, r.count, MPI_FLOAT, r.recv, r.count, MPI_FLOAT, MPI_COMM_WORLD);
        },
        true, true, false, each}},
      {"SendRecv",
       {round_trip(ours_send, ours_recv), round_trip(mpi_send, mpi_recv), false, false, false,
        partner}},
      {"Barrier",
       {[](R r) { Check(infinicclBarrier(r.comm, nullptr)); },
        [](R) { MPI_Barrier(MPI_COMM_WORLD); }, false, false, false,
        [](R, int) { return std::pair(0, 0); }}},
  };
}

void PinToCore(int number) {
  static const cpu_set_t allowed = [] {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof(cores), &cores);
    return cores;
  }();
  int core = -1;
  for (int left = number % CPU_COUNT(&allowed); left >= 0;)
    left -= CPU_ISSET(++core, &allowed) ? 1 : 0;
  cpu_set_t own{};
  CPU_SET(core, &own);
  sched_setaffinity(0, sizeof(own), &own);
}

// One rank's buffers for one collective.
class Trial {
 public:
  Trial(const Collective& collective, Rank rank, int count)
      : collective_(collective),
        rank_(rank),
        send_(static_cast<std::size_t>(count) * (collective.scatters ? rank.ranks : 1)),
        recv_(static_cast<std::size_t>(count) * (collective.gathers ? rank.ranks : 1)) {
    rank_.count = count;
    rank_.send = send_.data();
    rank_.recv = recv_.data();
  }

  // The mean time of a call. Each gets new input, which is not timed.
  double Run(const Call& call, int calls) {
    Clock::duration total{};
    for (int i = 0; i < calls; ++i) {
      base_ = (base_ + 1) % 1000;
      std::ranges::fill(send_, static_cast<float>(base_ + rank_.rank));
      const auto start = Clock::now();
      call(rank_);
      total += Clock::now() - start;
    }
    return std::chrono::duration<double>(total).count() / calls;
  }

  long CountWrong() const {
    const std::vector<float>& result = collective_.in_place ? send_ : recv_;
    long wrong = 0;
    for (std::size_t start = 0; start < result.size(); start += rank_.count) {
      const auto [sum, number] = collective_.sources(rank_, static_cast<int>(start / rank_.count));
      const auto first = result.begin() + static_cast<std::ptrdiff_t>(start);
      const auto right =
          std::count(first, first + rank_.count, static_cast<float>(sum + number * base_));
      if (number > 0) wrong += rank_.count - right;
    }
    return wrong;
  }

 private:
  const Collective& collective_;
  Rank rank_;
  std::vector<float> send_;
  std::vector<float> recv_;
  int base_ = 0;
};

double Slowest(double seconds) {
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

// Runs our call on threads of process 0, while the other processes sleep.
class Threads {
 public:
  Threads(const Collective& collective, const Rank& process, int count) : collective_(collective) {
    if (process.rank != 0) return;
    comms_.resize(process.ranks);
    // Under mpirun, `CommInitAll` would span the job.
    infinicclUniqueId id{};
    Check(infinicclGetUniqueId(&id));
    Check(infinicclGroupStart());
    for (int rank = 0; rank < process.ranks; ++rank) {
      Check(infinicclCommInitRank(&comms_[rank], process.ranks, id, rank));
    }
    Check(infinicclGroupEnd());
    for (int rank = 0; rank < process.ranks; ++rank) {
      trials_.push_back(
          std::make_unique<Trial>(collective, Rank{rank, process.ranks, comms_[rank]}, count));
    }
  }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { std::ranges::for_each(comms_, infinicclCommDestroy); }

  double Run(int calls) {
    std::vector<double> seconds(trials_.size() + 1);
    std::barrier pinned(std::ssize(trials_));
    std::vector<std::jthread> threads;
    threads.reserve(trials_.size());
    for (int rank = 0; rank < std::ssize(trials_); ++rank) {
      threads.emplace_back([&, rank] {
        PinToCore(rank);
        pinned.arrive_and_wait();
        trials_[rank]->Run(collective_.ours, 1);
        seconds[rank] = trials_[rank]->Run(collective_.ours, calls);
      });
    }
    threads.clear();
    MPI_Request barrier{};
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE), done == 0;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    return std::ranges::max(seconds);
  }

  long CountWrong() const {
    long wrong = 0;
    for (const auto& trial : trials_) wrong += trial->CountWrong();
    return wrong;
  }

 private:
  const Collective& collective_;
  std::vector<infinicclComm_t> comms_;
  std::vector<std::unique_ptr<Trial>> trials_;
};

void Compare(const std::string& name, const Collective& collective, const Rank& rank, long bytes,
             bool on_threads) {
  constexpr int kRounds = 7;
  constexpr double kTurnSeconds = 0.006;
  const int count = static_cast<int>(bytes / sizeof(float));
  Trial trial(collective, rank, count);
  std::optional<Threads> threads;
  if (on_threads) threads.emplace(collective, rank, count);
  const auto turn = [&](bool ours, int calls) {
    if (ours && threads) return Slowest(threads->Run(calls));
    const Call& call = ours ? collective.ours : collective.mpi;
    // Lets the ranks fall into step.
    trial.Run(call, bytes < (1 << 20) ? 2 : 0);
    return Slowest(trial.Run(call, calls));
  };
  std::vector<double> seconds[2];
  int calls[2] = {1, 1};
  long wrong = 0;
  for (int round = -2; round < kRounds; ++round) {
    for (const int ours : {0, 1}) {
      const double time = turn(ours != 0, calls[ours]);
      calls[ours] = static_cast<int>(std::clamp(kTurnSeconds / time, 1.0, 1e5));
      if (round >= 0) seconds[ours].push_back(time);
    }
    if (round == kRounds - 1) wrong = threads ? threads->CountWrong() : trial.CountWrong();
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  for (auto& times : seconds) std::ranges::sort(times);
  if (rank.rank == 0) {
    std::printf("%s %ld %g %g %ld\n", name.c_str(), bytes, seconds[1][kRounds / 2],
                seconds[0][kRounds / 2], wrong);
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the message of an unknown name will do.
int main(int argc, char** argv) {
  // It starts MPI, and so can finalise it in a way that does not hang under MPICH.
  Check(infinicclInit(&argc, &argv));
  Rank rank{};
  MPI_Comm_rank(MPI_COMM_WORLD, &rank.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank.ranks);
  PinToCore(rank.rank);
  // One thread for each rank, as MPI has.
  infini::rt::set_num_threads(1);
  infini::rt::set_runtime_device_type(infini::rt::Device::Type::kCpu);
  Check(infinicclCommInitAll(&rank.comm, rank.ranks, nullptr));

  const auto collectives = Collectives();
  for (const std::string argument : std::span(argv + 1, argc - 1)) {
    const std::string name = argument.substr(0, argument.find(':'));
    const std::string_view suffix = "OnThreads";
    const bool on_threads = name.ends_with(suffix);
    Compare(name, collectives.at(name.substr(0, name.size() - (on_threads ? suffix.size() : 0))),
            rank, std::stol(argument.substr(name.size() + 1)), on_threads);
  }
  Check(infinicclCommDestroy(rank.comm));
  Check(infinicclFinalize());
}
