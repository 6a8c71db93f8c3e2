// Ranks in processes of their own: how they end, and what they hold.
#include "collective_processes.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <memory>
#include <new>
#include <random>

#include "collective_sequence.h"

namespace infini::test {
namespace {

using Clock = std::chrono::steady_clock;

// A count that forked processes share.
class Tally {
 public:
  Tally() = default;
  Tally(const Tally&) = delete;
  Tally& operator=(const Tally&) = delete;
  ~Tally() { munmap(count_, sizeof(*count_)); }

  void Add() const { ++*count_; }
  void Await(int count) const {
    const auto deadline = Clock::now() + std::chrono::seconds(100);
    while (*count_ < count && Clock::now() < deadline) Linger(1);
    EXPECT_GE(*count_, count);
  }

 private:
  std::atomic<int>* count_ = new (mmap(nullptr, sizeof(*count_), PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_ANONYMOUS, -1, 0)) std::atomic<int>(0);
};

infinicclResult_t Sum(std::vector<float>& values, infinicclComm_t comm) {
  return infinicclAllReduce(values.data(), values.data(), values.size(), infinicclFloat,
                            infinicclSum, comm, nullptr);
}

// Kills `victim` once `await_moment` returns, and expects `body` to end in an error on all others
// within the promised 2 seconds. The victim stays a zombie meanwhile.
void ExpectToBeMissed(int ranks, int victim, const std::function<void()>& await_moment,
                      const std::function<infinicclResult_t(int)>& body, bool reaped = false) {
  const ScopedTimeout timeout("30");
  const Tally told;
  const std::string name = "rank " + std::to_string(victim);
  std::vector<std::unique_ptr<Child>> children(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    children[rank] = std::make_unique<Child>([&] {
      const infinicclResult_t result = body(rank);
      EXPECT_TRUE(Fails(result, infinicclRemoteError, name + " died"));
      told.Add();
    });
  }
  await_moment();
  children[victim]->Kill();
  const auto killed = Clock::now();
  if (reaped) children[victim].reset();
  told.Await(ranks - 1);
  EXPECT_LT(Clock::now() - killed, std::chrono::seconds(2));
}

TEST(ForkedRanks, NameOneThatIsKilledAtAnyMoment) {
  std::mt19937 random(11 + GTEST_FLAG_GET(random_seed));
  for (int attempt = 0; attempt < 20; ++attempt) {
    const int ranks = std::array{2, 3, 4, 8}[attempt % 4];
    const infinicclUniqueId id = NewId();
    const Tally joined;
    const auto await_moment = [&] {
      joined.Await(ranks);
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 20'000));
    };
    const auto body = [&](int rank) {
      infinicclComm_t comm = Joined(ranks, id, rank);
      joined.Add();
      const infinicclResult_t result = RunSequence({comm}, attempt + 1, INT32_MAX);
      EXPECT_EQ(infinicclBarrier(comm, nullptr), result);
      EXPECT_TRUE(Succeeds(infinicclCommDestroy(comm)));
      return result;
    };
    ExpectToBeMissed(ranks, static_cast<int>(random() % ranks), await_moment, body,
                     /*reaped=*/attempt % 3 == 0);
  }
}

// Whether this many sockets bear the name of a forming group's: its listener, and a rank's each.
bool HaveArrived(const infinicclUniqueId& id, int count) {
  const std::string_view bytes(id.internal, sizeof(id.internal));
  std::ifstream sockets("/proc/net/unix");
  for (std::string line; std::getline(sockets, line);) {
    const std::size_t name = line.find("@infini-ccl-");
    if (name != std::string::npos && Contains(bytes, line.substr(name + 12, 32))) --count;
  }
  return count <= 0;
}

TEST(ForkedRanks, NameOneThatIsKilledWhileJoining) {
  constexpr int kRanks = 4;
  std::mt19937 random(13 + GTEST_FLAG_GET(random_seed));
  for (int attempt = 0; attempt < 12; ++attempt) {
    const infinicclUniqueId id = NewId();
    const int victim = attempt % (kRanks - 1);
    const Tally last_may_come;
    const auto await_moment = [&] {
      for (int tries = 0; tries < 10'000 && !HaveArrived(id, kRanks - 1); ++tries) Linger(1);
      Linger();
      last_may_come.Add();
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    };
    // A rank that comes once rank 0 is gone finds nobody to ask, so then the last stays away.
    ExpectToBeMissed(victim == 0 ? kRanks - 1 : kRanks, victim, await_moment, [&](int rank) {
      if (rank == kRanks - 1) last_may_come.Await(1);
      infinicclComm_t comm = nullptr;
      const infinicclResult_t result = TryJoin(&comm, kRanks, id, rank);
      return result != infinicclSuccess ? result : RunSequence({comm}, 1, INT32_MAX);
    });
  }
}

TEST(ForkedRanks, NameOneThatIsKilledThoughItsChildLives) {
  const infinicclUniqueId id = NewId();
  const Tally forked;
  const Tally over;
  const auto body = [&](int rank) {
    infinicclComm_t comm = Joined(3, id, rank);
    if (rank != 1) return infinicclBarrier(comm, nullptr);
    const Child heir([&] {
      forked.Add();
      over.Await(1);
    });
    return infinicclSuccess;
  };
  ExpectToBeMissed(3, 1, [&] { forked.Await(1); }, body);
  over.Add();
}

TEST(ForkedRanks, MayGoAtOnceAfterTheirLastCall) {
  for (int attempt = 0; attempt < 27; ++attempt) {
    const infinicclUniqueId id = NewId();
    OnProcesses(3, [&](int rank) {
      infinicclComm_t comm = Joined(3, id, rank);
      const std::size_t count = std::array{1, 5000, 200'000}[attempt / 3 % 3];
      std::vector<float> values(count, static_cast<float>(rank + 1));
      float* data = values.data();
      if (attempt < 9) {
        EXPECT_TRUE(Succeeds(Sum(values, comm)));
      } else if (attempt < 18) {
        EXPECT_TRUE(Succeeds(infinicclBcast(data, count, infinicclFloat, 0, comm, nullptr)));
      } else {
        EXPECT_TRUE(Succeeds(infinicclBarrier(comm, nullptr)));
        if (rank == 0) {
          EXPECT_TRUE(Succeeds(infinicclSend(data, count, infinicclFloat, 1, comm, nullptr)));
        } else if (rank == 1) {
          EXPECT_TRUE(Succeeds(infinicclRecv(data, count, infinicclFloat, 0, comm, nullptr)));
        } else {
          return void(infinicclCommDestroy(comm));
        }
      }
      EXPECT_EQ(values.back(), attempt < 9 ? 6 : 1);
      if (attempt % 3 == 1) infinicclCommDestroy(comm);
      if (attempt % 3 == 2 && attempt < 18) infinicclCommAbort(comm);
    });
  }
}

TEST(ForkedRanks, AllHearOfAnAbortFromAnotherThread) {
  const Tally over;
  OnProcesses(3, [&, id = NewId()](int rank) {
    infinicclComm_t comm = Joined(3, id, rank);
    over.Add();
    if (rank == 2) over.Await(5);
    OnThreads(rank == 0 ? 2 : 1, [&](int thread) {
      if (thread == 1) {
        over.Await(3);
        Linger(100);
        EXPECT_TRUE(Succeeds(infinicclCommAbort(comm)));
        return;
      }
      EXPECT_TRUE(Fails(infinicclBarrier(comm, nullptr), infinicclRemoteError, "0 was aborted"));
      over.Add();
    });
  });
}

TEST(ForkedRanks, NameOneThatIsAliveButLate) {
  const ScopedTimeout timeout("1");
  const Tally told;
  OnProcessRanks(3, [&](int rank, infinicclComm_t comm) {
    if (rank == 1) told.Await(2);
    EXPECT_TRUE(Fails(infinicclBarrier(comm, nullptr), infinicclRemoteError,
                      "waited 1 s (INFINI_CCL_TIMEOUT) in Barrier; absent ranks: 1"));
    told.Add();
  });
}

TEST(ForkedRanks, AreNotHurtByAChildThatInheritsThem) {
  OnProcessRanks(2, [](int rank, infinicclComm_t comm) {
    std::vector<float> values = {1};
    if (rank == 0) {
      OnProcesses(1, [&](int /*index*/) {
        EXPECT_TRUE(Fails(Sum(values, comm), infinicclInvalidUsage, "forked"));
        EXPECT_TRUE(Fails(infinicclCommAbort(comm), infinicclInvalidUsage, "forked"));
        EXPECT_TRUE(Fails(infinicclCommDestroy(comm), infinicclInvalidUsage, "forked"));
      });
      // The other rank looks for deaths meanwhile.
      Linger(150);
    }
    EXPECT_TRUE(Succeeds(Sum(values, comm)));
    EXPECT_EQ(values[0], 2);
  });
}

std::vector<std::filesystem::path> OpenFiles(std::string_view name = "") {
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (Contains(std::filesystem::read_symlink(entry).string(), name)) files.push_back(entry);
  }
  return files;
}

std::size_t SharedBytes() {
  std::size_t bytes = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line[line.find(' ') + 4] != 's') continue;
    bytes +=
        std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  return bytes;
}

TEST(ForkedRanks, HoldLittleMemoryPrivatelyAndLeaveNothing) {
  for (const int ranks : {2, 16}) {
    OnProcesses(ranks, [ranks, id = NewId()](int rank) {
      const std::size_t files = OpenFiles().size();
      const std::size_t bytes = SharedBytes();
      infinicclComm_t comm = Joined(ranks, id, rank);
      std::vector<float> values(ranks == 2 ? 5 << 20 : 1);
      EXPECT_TRUE(Succeeds(Sum(values, comm)));
      EXPECT_GT(SharedBytes(), bytes);
      EXPECT_LE(SharedBytes() - bytes, static_cast<std::size_t>(ranks) << 23);
      ASSERT_EQ(OpenFiles().size(), files + 1);

      struct stat file{};
      ASSERT_EQ(stat(OpenFiles("infini-ccl").at(0).c_str(), &file), 0);
      EXPECT_EQ(file.st_mode & 0777, 0600);
      EXPECT_EQ(file.st_nlink, 0) << "a name, in /dev/shm or elsewhere, could outlive the group";
      EXPECT_GE(file.st_blocks * 512, file.st_size) << "memory must be reserved at the start";

      EXPECT_TRUE(Succeeds(infinicclCommDestroy(comm)));
      EXPECT_EQ(OpenFiles().size(), files);
      EXPECT_EQ(SharedBytes(), bytes);
    });
  }
}

TEST(ForkedRanks, AreAllToldHowMuchMemoryWasLacking) {
  OnProcesses(3, [id = NewId()](int rank) {
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit scarce{1 << 20, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &scarce);
    infinicclComm_t comm = nullptr;
    const infinicclResult_t result = TryJoin(&comm, 3, id, rank);
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(Fails(result, infinicclSystemError, " bytes of shared memory"));
    EXPECT_TRUE(OpenFiles("infini-ccl").empty());
  });
}

TEST(ForkedRanks, SleepWhileTheyWait) {
  OnProcesses(2, [id = NewId()](int rank) {
    const std::clock_t start = std::clock();
    if (rank == 0) Linger(250);
    infinicclComm_t comm = Joined(2, id, rank);
    if (rank == 0) Linger(250);
    EXPECT_TRUE(Succeeds(infinicclBarrier(comm, nullptr)));
    EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 20);
  });
}

}  // namespace
}  // namespace infini::test
