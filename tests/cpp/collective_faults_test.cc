// Wrong calls, and ranks that fail each other.
#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <set>

#include "group.h"

namespace infini::test {
namespace {

TEST(CollectiveFaults, InitNamesTheBadArgumentAndWritesNothing) {
  std::array<infinicclComm_t, 2> comms{};
  const std::array devices = {0, -1};
  EXPECT_TRUE(Invalid(infinicclCommInitAll(nullptr, 2, nullptr), "comm must not be null"));
  EXPECT_TRUE(Invalid(infinicclCommInitAll(comms.data(), 0, nullptr), "ndev must be from 1"));
  EXPECT_TRUE(Invalid(infinicclCommInitAll(comms.data(), 1025, nullptr), "but is 1025"));
  EXPECT_TRUE(Invalid(infinicclCommInitAll(comms.data(), 2, devices.data()), "devlist[1]"));
  for (const char* seconds : {"soon", "0", "-1", "nan", "inf"}) {
    const ScopedTimeout timeout(seconds);
    EXPECT_TRUE(Invalid(infinicclCommInitAll(comms.data(), 2, nullptr), "INFINI_CCL_TIMEOUT"));
  }
  EXPECT_EQ(comms, (std::array<infinicclComm_t, 2>{}));
}

TEST(CollectiveFaults, AJoinNamesTheBadArgumentAndWritesNothing) {
  const infinicclUniqueId id = NewId();
  infinicclComm_t comm = nullptr;
  EXPECT_TRUE(Invalid(infinicclGetUniqueId(nullptr), "id must not be null"));
  EXPECT_TRUE(Invalid(TryJoin(nullptr, 1, id, 0), "comm must not be null"));
  EXPECT_TRUE(Invalid(TryJoin(&comm, 0, id, 0), "nranks must be from 1 to 1024, but is 0"));
  EXPECT_TRUE(Invalid(TryJoin(&comm, 2, id, 2), "rank must be from 0 to 1, but is 2"));
  EXPECT_TRUE(Invalid(TryJoin(&comm, 2, id, -1), "but is -1"));
  EXPECT_TRUE(Invalid(TryJoin(&comm, 1, {}, 0), "id must come from GetUniqueId"));
  EXPECT_EQ(comm, nullptr);
}

TEST(CollectiveFaults, AJoinEndsAtItsDeadlineAndItsIdCanBeUsedAgain) {
  const infinicclUniqueId id = NewId();
  {
    const ScopedTimeout timeout("0.02");
    infinicclComm_t comm = nullptr;
    EXPECT_TRUE(Fails(TryJoin(&comm, 3, id, 0), infinicclRemoteError, "absent ranks: 1, 2"));
    EXPECT_TRUE(Fails(TryJoin(&comm, 3, id, 1), infinicclRemoteError, "absent ranks: 0"));
  }
  OnThreads(3, [&](int rank) {
    for (int use = 0; use < 5; ++use) {
      EXPECT_TRUE(Succeeds(infinicclCommDestroy(Joined(3, id, rank))));
    }
  });
}

TEST(CollectiveFaults, ARefusedCallLeavesTheGroupUsable) {
  const Group group(2);
  std::array<float, 8> values = {1, 2};
  float* data = values.data();
  const auto reduce = [&](const void* send, void* recv, std::size_t count,
                          infinicclDataType_t datatype = infinicclFloat,
                          infinicclRedOp_t op = infinicclSum) {
    return infinicclAllReduce(send, recv, count, datatype, op, group[0], nullptr);
  };
  EXPECT_TRUE(Invalid(reduce(nullptr, data, 1), "sendbuff must not be null"));
  EXPECT_TRUE(Invalid(reduce(data, nullptr, 1), "recvbuff must not be null"));
  EXPECT_TRUE(Invalid(reduce(data, data, 1, infinicclNumTypes), "datatype must be from 0 to 11"));
  EXPECT_TRUE(Invalid(reduce(data, data, 1, infinicclInt, infinicclNumOps), "op must be from 0"));
  EXPECT_TRUE(Invalid(reduce(data, data, SIZE_MAX / 2), "count must be at most"));
  EXPECT_TRUE(Invalid(reduce(data, data + 1, 2), "starts at byte -4"));
  EXPECT_TRUE(Invalid(reduce(data + 1, data, 2), "starts at byte 4"));
  EXPECT_TRUE(Invalid(reduce(reinterpret_cast<char*>(data) + 1, data + 4, 1), "aligned"));
  EXPECT_TRUE(Invalid(infinicclAllGather(data + 2, data, 2, infinicclFloat, group[0], nullptr),
                      "infinicclAllGather: sendbuff must be recvbuff, this rank's block"));
  EXPECT_TRUE(Invalid(infinicclBcast(data, 0, infinicclFloat, 2, group[0], nullptr),
                      "root must be from 0 to 1, but is 2"));
  EXPECT_TRUE(Invalid(infinicclSend(data, 1, infinicclFloat, -1, group[0], nullptr),
                      "peer must be from 0 to 1, but is -1"));
  EXPECT_TRUE(Invalid(infinicclGather(data, nullptr, 1, infinicclFloat, 0, group[0], nullptr),
                      "recvbuff must not be null"));
  EXPECT_TRUE(Invalid(infinicclScatter(nullptr, data, 1, infinicclFloat, 0, group[0], nullptr),
                      "sendbuff must not be null"));
  EXPECT_TRUE(Invalid(infinicclCommCount(group[0], nullptr), "count must not be null"));
  EXPECT_TRUE(Invalid(infinicclCommUserRank(group[0], nullptr), "rank must not be null"));

  OnThreads(2, [&](int rank) { EXPECT_EQ(group.Sum(rank, data + rank), infinicclSuccess); });
  EXPECT_EQ(values, (std::array<float, 8>{3, 3}));
}

TEST(CollectiveFaults, ANullOrReleasedCommunicatorIsRefused) {
  const Group group(1);
  float value = 1;
  EXPECT_TRUE(Invalid(infinicclCommDestroy(nullptr), "comm must not be null"));
  EXPECT_EQ(group.Sum(0, &value), infinicclSuccess);
  EXPECT_EQ(infinicclCommDestroy(group[0]), infinicclSuccess);
  const Group later(1);
  EXPECT_TRUE(Invalid(group.Sum(0, &value), "released"));
  EXPECT_TRUE(Invalid(infinicclCommDestroy(group[0]), "released"));
  EXPECT_TRUE(Invalid(infinicclCommAbort(group[0]), "released"));
}

TEST(CollectiveFaults, ARankThatLeavesWakesTheOthers) {
  for (const bool aborts : {false, true}) {
    const Group group(3);
    OnThreads(3, [&](int rank) {
      float value = 1;
      if (rank == 1) {
        Linger();
        EXPECT_EQ((aborts ? infinicclCommAbort : infinicclCommDestroy)(group[1]), infinicclSuccess);
        return;
      }
      EXPECT_TRUE(Fails(group.Sum(rank, &value), infinicclRemoteError,
                        aborts ? "rank 1 was aborted" : "rank 1 was destroyed"));
      EXPECT_EQ(value, 1);
    });
  }
}

TEST(CollectiveFaults, DestroyAfterTheLastCallDisturbsNobody) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Group group(3);
    OnThreads(3, [&](int rank) {
      float value = 1;
      EXPECT_EQ(group.Sum(rank, &value), infinicclSuccess);
      EXPECT_EQ(infinicclCommDestroy(group[rank]), infinicclSuccess);
    });
  }
}

TEST(CollectiveFaults, ARankInACallCanOnlyBeAborted) {
  const Group group(2);
  // Whichever thread comes second finds the other waiting for rank 1.
  OnThreads(2, [&](int /*index*/) {
    float value = 1;
    const infinicclResult_t result = group.Sum(0, &value);
    if (result != infinicclInvalidUsage) {
      EXPECT_TRUE(Fails(result, infinicclRemoteError, "rank 0 was aborted"));
      return;
    }
    EXPECT_TRUE(Fails(infinicclCommDestroy(group[0]), infinicclInvalidUsage, "another thread"));
    EXPECT_EQ(infinicclCommAbort(group[0]), infinicclSuccess);
  });
}

TEST(CollectiveFaults, AnAbortAtAnyMomentEndsAllRanksWithinOneCall) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  for (int attempt = 0; attempt < 30; ++attempt) {
    const Group group(3);
    const std::chrono::microseconds delay(random() % 2000);
    std::array<int, 3> completed{};
    OnThreads(4, [&](int rank) {
      if (rank == 3) {
        std::this_thread::sleep_for(delay);
        infinicclCommAbort(group[attempt % 3]);
        return;
      }
      for (;; ++completed[rank]) {
        std::vector<float> values(100, 1);
        const bool done = group.Sum(rank, values.data(), values.size()) == infinicclSuccess;
        EXPECT_EQ(values, std::vector<float>(100, done ? 3 : 1));
        if (!done) return;
      }
    });
    // The call under way may complete on a rank that has heard from all the others.
    EXPECT_LE(std::ranges::max(completed) - std::ranges::min(completed), 1);
  }
}

TEST(CollectiveFaults, AWaitEndsAtItsDeadlineAndNamesTheAbsent) {
  const ScopedTimeout timeout("0.02");
  const Group group(3);
  float value = 1;
  EXPECT_TRUE(Fails(group.Sum(1, &value), infinicclRemoteError, "absent ranks: 0, 2"));
  EXPECT_TRUE(Fails(group.Sum(0, &value), infinicclRemoteError, "rank 1 waited 0.02 s"));
}

TEST(CollectiveFaults, AForkedChildCannotUseAnInheritedRankButCanMakeItsOwn) {
  const Group group(1);
  float value = 1;
  EXPECT_EQ(group.Sum(0, &value), infinicclSuccess);
  EXPECT_TRUE(HoldsAfterFork([&] {
    return Fails(group.Sum(0, &value), infinicclInvalidUsage, "forked") &&
           Group(1).Sum(0, &value) == infinicclSuccess;
  }));
}

TEST(CollectiveFaults, EachResultHasItsOwnText) {
  std::set<std::string> texts;
  for (int result = 0; result <= infinicclNumResults; ++result) {
    texts.insert(infinicclGetErrorString(static_cast<infinicclResult_t>(result)));
  }
  EXPECT_EQ(texts.size(), infinicclNumResults + 1);
  EXPECT_STREQ(infinicclGetErrorString(infinicclInvalidUsage), "invalid usage");
}

}  // namespace
}  // namespace infini::test
