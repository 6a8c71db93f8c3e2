// Ranks that disagree, and the rules of groups.
#include <array>

#include "collective_processes.h"

namespace infini::test {
namespace {

using Move = std::function<infinicclResult_t(float* data, infinicclComm_t comm)>;

constexpr std::size_t kLong = 100'000;

Move AllReduce(std::size_t count, infinicclDataType_t type = infinicclFloat,
               infinicclRedOp_t op = infinicclSum) {
  return [=](float* data, infinicclComm_t comm) {
    return infinicclAllReduce(data, data, count, type, op, comm, nullptr);
  };
}

Move Bcast(std::size_t count, int root) {
  return [=](float* data, infinicclComm_t comm) {
    return infinicclBcast(data, count, infinicclFloat, root, comm, nullptr);
  };
}

Move Send(std::size_t count, int peer, infinicclDataType_t type = infinicclFloat) {
  return [=](float* data, infinicclComm_t comm) {
    return infinicclSend(data, count, type, peer, comm, nullptr);
  };
}

Move Recv(std::size_t count, int peer) {
  return [=](float* data, infinicclComm_t comm) {
    return infinicclRecv(data, count, infinicclFloat, peer, comm, nullptr);
  };
}

infinicclResult_t Barrier(float* /*data*/, infinicclComm_t comm) {
  return infinicclBarrier(comm, nullptr);
}

Move Together(const std::vector<Move>& moves) {
  return [=](float* data, infinicclComm_t comm) {
    infinicclGroupStart();
    for (const Move& move : moves) move(data, comm);
    return infinicclGroupEnd();
  };
}

struct Quarrel {
  // One for each rank.
  std::vector<Move> moves;
  const char* text;
};

std::vector<Quarrel> Quarrels() {
  return {
      {{AllReduce(1), AllReduce(1), AllReduce(kLong)},
       "rank 0 called AllReduce (sum) of 1 float32, but rank 2 called AllReduce (sum) of 100000"},
      {{AllReduce(kLong), AllReduce(0), AllReduce(kLong)}, "rank 1 called AllReduce (sum) of 0 "},
      {{AllReduce(kLong), AllReduce(kLong - 1)}, "rank 1 called AllReduce (sum) of 99999"},
      {{AllReduce(1), AllReduce(1, infinicclInt)}, "rank 1 called AllReduce (sum) of 1 int32"},
      {{AllReduce(1), AllReduce(1, infinicclFloat, infinicclMax)}, "1 called AllReduce (max)"},
      {{AllReduce(kLong), Bcast(kLong, 1)}, "rank 1 called Broadcast of 100000"},
      {{Bcast(1, 0), Bcast(1, 0), Bcast(1, 2)}, "2 called Broadcast of 1 float32 from rank 2"},
      {{Barrier, AllReduce(0)}, "rank 0 called Barrier, but rank 1 called AllReduce"},
      {{Send(1, 1), Recv(2, 0), Barrier},
       "rank 0 called Send of 1 float32 to rank 1, but rank 1 called Recv of 2 float32 from"},
      {{Send(kLong, 1), Recv(100, 0)}, "Recv of 100 "},
      {{Send(100, 1), Recv(kLong, 0)}, "Send of 100 "},
      {{Send(100, 1, infinicclInt), Recv(100, 0)}, "Send of 100 int32"},
      {{Send(1, 1), Barrier}, "Send of 1 float32 to rank 1, but rank 1 called Barrier"},
      {{Send(kLong, 1), Send(1, 0)}, "but rank 1 called Send of 1 float32 to rank 0"},
      {{Recv(1, 1), Recv(1, 2), Recv(1, 0)}, "but rank 2 called Recv of 1 float32 from rank 0"},
      {{Send(1, 0), Barrier}, "rank 0 called Send of 1 float32 to rank 0"},
      {{Together({Send(1, 1), Send(1, 2)}), Together({Send(1, 0), Send(1, 2)}), Barrier},
       "but rank 2 called Barrier"},
      {{Together({Send(1, 1), Barrier}), Together({Send(1, 0), Barrier})}, "rank 1 called Send"},
  };
}

void ExpectErrorOnAllRanks(const Quarrel& quarrel, decltype(OnThreadRanks)& on_ranks) {
  on_ranks(static_cast<int>(quarrel.moves.size()), [&](int rank, infinicclComm_t comm) {
    const std::vector<float> before(kLong, static_cast<float>(rank + 1));
    std::vector<float> data = before;
    const infinicclResult_t result = quarrel.moves[rank](data.data(), comm);
    EXPECT_TRUE(Fails(result, infinicclInvalidUsage, quarrel.text));
    EXPECT_TRUE(data == before) << quarrel.text;
    EXPECT_TRUE(Fails(Barrier(nullptr, comm), infinicclInvalidUsage, quarrel.text));
    EXPECT_TRUE(Fails(Send(0, rank)(nullptr, comm), infinicclInvalidUsage, "ranks disagree"));
    EXPECT_TRUE(Contains(infinicclGetLastError(comm), quarrel.text));
  });
}

TEST(Disagreement, IsALastingErrorOnAllThreads) {
  const ScopedTimeout timeout("100");
  const std::vector<Quarrel> quarrels = Quarrels();
  OnThreads(static_cast<int>(quarrels.size()),
            [&](int index) { ExpectErrorOnAllRanks(quarrels[index], OnThreadRanks); });
}

TEST(Disagreement, IsALastingErrorOnAllForkedProcesses) {
  const ScopedTimeout timeout("100");
  const std::vector<Quarrel> quarrels = Quarrels();
  OnProcesses(static_cast<int>(quarrels.size()),
              [&](int index) { ExpectErrorOnAllRanks(quarrels[index], OnProcessRanks); });
}

TEST(Disagreement, IsNotSeenInRanksThatWaitInTurnForASlowOne) {
  OnThreadRanks(3, [](int rank, infinicclComm_t comm) {
    const std::array moves = {Together({Recv(1, 1), Recv(0, 2)}), Recv(1, 2), Send(1, 1)};
    auto value = static_cast<float>(rank);
    if (rank == 2) Linger(400);
    EXPECT_TRUE(Succeeds(moves[rank](&value, comm)));
    if (rank > 0) {
      EXPECT_TRUE(Succeeds(Send(2 - rank, 0)(&value, comm)));
    }
    EXPECT_EQ(value, 2);
  });
}

TEST(Disagreement, AboutWhoIsInTheGroupFailsEveryJoin) {
  struct Case {
    std::array<int, 3> rank;
    std::array<int, 3> ranks;
    const char* text;
  };
  const std::array cases = {
      Case{{0, 1, 2}, {3, 3, 4}, "rank 0 gave nranks 3, but rank 2 gave 4"},
      Case{{0, 1, 1}, {3, 3, 3}, "two callers both claim rank 1"},
      Case{{0, 0, 1}, {3, 3, 3}, "two callers both claim rank 0"},
  };
  const ScopedTimeout timeout("100");
  OnThreads(cases.size(), [&](int index) {
    const Case& odd = cases[index];
    const infinicclUniqueId id = NewId();
    OnThreads(3, [&](int caller) {
      infinicclComm_t comm = nullptr;
      EXPECT_TRUE(Fails(TryJoin(&comm, odd.ranks[caller], id, odd.rank[caller]),
                        infinicclInvalidUsage, odd.text));
      EXPECT_EQ(comm, nullptr);
    });
  });
}

TEST(Groups, RunAtTheOutermostEnd) {
  const Group group(2);
  std::array<float, 2> values = {1, 2};
  EXPECT_TRUE(Succeeds(infinicclGroupStart()));
  for (const int rank : {0, 1})
    EXPECT_TRUE(Succeeds(Together({AllReduce(1)})(&values[rank], group[rank])));
  EXPECT_EQ(values, (std::array<float, 2>{1, 2}));
  EXPECT_TRUE(Succeeds(infinicclGroupEnd()));
  EXPECT_EQ(values, (std::array<float, 2>{3, 3}));
  EXPECT_TRUE(Fails(infinicclGroupEnd(), infinicclInvalidUsage, "no group has been started"));
  EXPECT_TRUE(Succeeds(Together({})(nullptr, nullptr)));
}

TEST(Groups, AreCancelledByARefusedCall) {
  const Group group(2);
  std::array<float, 2> values = {1, 2};
  for (const bool refused : {true, false}) {
    infinicclGroupStart();
    EXPECT_TRUE(Succeeds(group.Sum(0, values.data())));
    if (refused) {
      EXPECT_TRUE(Invalid(group.Sum(1, nullptr), "sendbuff must not be null"));
    }
    EXPECT_TRUE(Succeeds(group.Sum(1, &values[1])));
    const infinicclResult_t result = infinicclGroupEnd();
    EXPECT_TRUE(refused ? Invalid(result, "none has run") : Succeeds(result));
    EXPECT_EQ(values[0], refused ? 1 : 3);
  }
}

TEST(Groups, LetCommunicatorsComeInAnyOrder) {
  const std::array<Group, 2> groups = {Group(2), Group(2)};
  OnThreads(2, [&](int rank) {
    std::array<float, 2> values = {1, 2};
    if (rank == 1) Linger();
    infinicclGroupStart();
    for (const int index : {rank, 1 - rank}) groups[index].Sum(rank, &values[index]);
    EXPECT_TRUE(Succeeds(infinicclGroupEnd()));
    EXPECT_EQ(values, (std::array<float, 2>{2, 4}));
  });
}

}  // namespace
}  // namespace infini::test
