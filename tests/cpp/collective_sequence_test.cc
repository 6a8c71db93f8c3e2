// Random sequences of calls, for each way in which ranks can be laid out.
#include "collective_sequence.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <array>

#include "backends/cpu/collectives/tuning.h"
#include "collective_processes.h"

namespace infini::test {
namespace {

// The parameter is the number of ranks.
class Sequence : public testing::TestWithParam<int> {
 protected:
  static int ranks() { return GetParam(); }

  // `--gtest_random_seed` gives other sequences.
  static void Run(const std::vector<infinicclComm_t>& comms, unsigned seed) {
    seed += 100 * ranks() + 1000 * GTEST_FLAG_GET(random_seed);
    EXPECT_TRUE(Succeeds(RunSequence(comms, seed, 1600 / std::max(ranks(), 2))));
    for (infinicclComm_t comm : comms) EXPECT_TRUE(Succeeds(infinicclCommDestroy(comm)));
  }

  // Ranks `first`, `first + stride` and so on, from this thread.
  std::vector<infinicclComm_t> JoinInAGroup(int first, int stride) const {
    std::vector<infinicclComm_t> comms((ranks() - first + stride - 1) / stride);
    infinicclGroupStart();
    for (int i = 0; i < std::ssize(comms); ++i) {
      EXPECT_TRUE(Succeeds(TryJoin(&comms[i], ranks(), id_, first + i * stride)));
    }
    EXPECT_TRUE(Succeeds(infinicclGroupEnd()));
    return comms;
  }

  infinicclComm_t Join(int rank) const { return Joined(ranks(), id_, rank); }

 private:
  ScopedTimeout timeout_{"100"};
  infinicclUniqueId id_ = NewId();
};

// Even those that do not pay on this processor.
void UseEveryMeans() {
  cpu::CurrentTuning() = {.reads_processes = true, .reclaims_lines = true, .has_far_caches = true};
}

// As a container does.
void GiveUpReadingOtherProcesses() {
  std::array<sock_filter, 4> rules = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{rules.size(), rules.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
  char byte = 0;
  const iovec place{&byte, 1};
  ASSERT_EQ(process_vm_readv(getpid(), &place, 1, &place, 1, 0), -1);
}

TEST_P(Sequence, OnThreads) {
  const ScopedThreadCount threads(6);
  const Group group(ranks());
  OnThreads(ranks(), [&](int rank) { Run({group[rank]}, 1); });
}

TEST_P(Sequence, OnThreadsThatJoinById) {
  OnThreads(ranks(), [&](int rank) { Run({Join(rank)}, 2); });
}

TEST_P(Sequence, FromOneThread) { Run(JoinInAGroup(0, 1), 3); }

TEST_P(Sequence, OnForkedProcesses) {
  OnProcesses(ranks(), [&](int rank) {
    UseEveryMeans();
    Run({Join(rank)}, 4);
  });
}

TEST_P(Sequence, OnForkedProcessesOfSeveralRanks) {
  OnProcesses(std::min(ranks(), 2), [&](int process) {
    UseEveryMeans();
    if (process == 0) return Run(JoinInAGroup(0, 2), 5);
    OnThreads(ranks() / 2, [&](int index) { Run({Join(2 * index + 1)}, 5); });
  });
}

TEST_P(Sequence, OnForkedProcessesOfWhichOneCannotReadTheOthers) {
  OnProcesses(ranks(), [&](int rank) {
    UseEveryMeans();
    if (rank == ranks() - 1) GiveUpReadingOtherProcesses();
    Run({Join(rank)}, 6);
  });
}

INSTANTIATE_TEST_SUITE_P(Collectives, Sequence, testing::Values(1, 2, 3, 4, 8),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace infini::test
