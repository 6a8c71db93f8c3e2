// Ranks on NUMA nodes, whose topologies are described.
#include "llm/device/placement.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>

#include "backends/cpu/thread_pool.h"
#include "infini/rt/threads.h"
#include "llm/runner/rank_group.h"

namespace infini::llm {
namespace {

using rt::NumaNode;
using Nodes = std::vector<NumaNode>;

std::vector<int> Cpus(int first, int count) {
  std::vector<int> cpus(count);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

Nodes Described(const std::map<std::string, std::string>& lists, const std::vector<int>& allowed) {
  const std::filesystem::path root = testing::TempDir() + "infini-sys-" + std::to_string(getpid());
  for (const auto& [name, list] : lists) {
    const std::filesystem::path folder = root / "sys/devices/system/node" / name;
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "cpulist") << list << "\n";
  }
  Nodes nodes = rt::NumaNodes(allowed, root);
  std::filesystem::remove_all(root);
  return nodes;
}

TEST(NumaNodes, AreThoseWithAnAllowedCpu) {
  // Two sockets with sibling threads, a third with a high id, and memory without processors.
  const std::map<std::string, std::string> lists = {
      {"node0", "0-1,4-5"}, {"node2", "2-3,6,7"}, {"node10", "8"}, {"node3", ""}, {"power", "0"}};
  EXPECT_EQ(Described(lists, Cpus(0, 9)), (Nodes{{0, {0, 1, 4, 5}}, {2, {2, 3, 6, 7}}, {10, {8}}}));
  EXPECT_EQ(Described(lists, {1, 2, 7}), (Nodes{{0, {1}}, {2, {2, 7}}}));
  EXPECT_EQ(Described(lists, {3}), (Nodes{{2, {3}}}));
  EXPECT_EQ(Described({}, {0}), Nodes());
}

TEST(Placement, GivesEachRankANodeAndThreadsInProportion) {
  const Nodes nodes = {{0, Cpus(0, 12)}, {1, Cpus(16, 4)}};
  const std::vector<Placement> both = Place(nodes, 0, 2, 2);
  EXPECT_EQ(both[0].cpus, nodes[0].cpus);
  EXPECT_EQ(both[1].cpus, nodes[1].cpus);
  EXPECT_EQ(std::pair(both[0].threads.Of(16), both[1].threads.Of(16)), std::pair(12, 4));
  EXPECT_EQ(std::pair(both[0].threads.Of(2), both[1].threads.Of(2)), std::pair(2, 1));
  const Placement second_process = Place(nodes, 1, 1, 2).front();
  EXPECT_EQ(second_process.cpus, nodes[1].cpus);
  EXPECT_EQ(second_process.threads.Of(4), 4);
}

TEST(Placement, LeavesAnyOtherCountOfRanksFree) {
  const Nodes nodes = {{0, Cpus(0, 4)}, {1, Cpus(4, 4)}};
  for (const std::size_t ranks : {1, 3, 4}) {
    int threads = 0;
    for (const Placement& placement : Place(nodes, 0, ranks, ranks)) {
      EXPECT_TRUE(placement.cpus.empty());
      threads += placement.threads.Of(8);
    }
    EXPECT_EQ(threads, 8);
  }
  EXPECT_TRUE(Place({nodes.data(), 1}, 0, 1, 1).front().cpus.empty());
}

TEST(Placement, HoldsForTheThreadsOfRanksAndTheirWorkersButNotForTheCaller) {
  const std::vector<int> allowed = rt::AllowedCpus();
  if (allowed.size() < 2) GTEST_SKIP() << "it needs two CPUs";
  const Nodes nodes = {{0, {allowed[1]}}, {1, {allowed[0]}}};
  const WeightSpec matrix = {"weights", 4, 4};
  const BranchSpec branch = {{},
                             AttentionSpec{2, 2, 2, {matrix}, {{matrix}}, {{matrix}}, {matrix}}};
  const int threads = rt::num_threads();
  rt::set_num_threads(4);
  for (const Layout layout : {Layout{2, 1}, Layout{1, 2}}) {
    RankGroup group(kHost, layout, nodes);
    group.Populate({matrix, {branch, branch}, {}, matrix, 8}, {{"weights", {}}},
                   {DataType::kFloat32, DataType::kFloat32, Quantization::kNone});
    std::atomic<int> placed = 0;
    group.RunApart([&](Rank& rank, bool /*leads*/) {
      ASSERT_EQ(cpu::ThreadCount(), 2);
      std::barrier on_two_threads(2);
      cpu::ParallelChunks(2, [&](std::int64_t /*chunk*/) {
        on_two_threads.arrive_and_wait();
        if (rt::AllowedCpus() == nodes[rank.seat().number].cpus) ++placed;
      });
    });
    EXPECT_EQ(placed, 4);
  }
  rt::set_num_threads(threads);

  Placement lone = Place(nodes, 1, 1, 2).front();
  {
    const PlacementScope scope(lone);
    EXPECT_EQ(rt::AllowedCpus(), nodes[1].cpus);
  }
  EXPECT_EQ(rt::AllowedCpus(), allowed);
}

}  // namespace
}  // namespace infini::llm
