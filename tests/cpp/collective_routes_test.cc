// Sizes and addresses at which shared memory changes how it moves data.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "collective_processes.h"

namespace infini::test {
namespace {

using Bytes = std::vector<unsigned char>;

Bytes Pattern(std::size_t size, std::size_t seed) {
  constexpr std::size_t kPeriod = 251;
  Bytes bytes(size);
  for (std::size_t i = 0; i < std::min(size, kPeriod); ++i) bytes[i] = (seed + i) % kPeriod + 1;
  for (std::size_t done = kPeriod; done < size; done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, size - done));
  }
  return bytes;
}

// The sender never pauses, so each place is written again as early as it may be.
void PassDataOfEachSize(int rank, infinicclComm_t comm) {
  std::size_t seed = 0;
  for (const std::size_t limit : {40, 104, 4096, 16384}) {
    for (const bool broadcasts : {false, true}) {
      for (int turn = 0; turn < 30; ++turn) {
        const std::size_t size = limit - 1 + turn % 3;
        const Bytes sent = Pattern(size, ++seed);
        Bytes data = rank == 0 ? sent : Bytes(size);
        EXPECT_TRUE(Succeeds(
            broadcasts  ? infinicclBcast(data.data(), size, infinicclUInt8, 0, comm, nullptr)
            : rank == 0 ? infinicclSend(data.data(), size, infinicclUInt8, 1, comm, nullptr)
                        : infinicclRecv(data.data(), size, infinicclUInt8, 0, comm, nullptr)));
        EXPECT_TRUE(data == sent) << size << " bytes, turn " << turn;
      }
    }
  }
}

TEST(Routes, KeepShortDataApartOnThreads) { OnThreadRanks(2, PassDataOfEachSize); }

TEST(Routes, KeepShortDataApartOnForkedProcesses) { OnProcessRanks(2, PassDataOfEachSize); }

TEST(Routes, CopyALongBlockBetweenAnyAddresses) {
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kSize = (std::size_t{8} << 20) + 77;
  const Bytes send = Pattern(kSize, 0);
  Bytes memory(kSize + 2 * kPage);
  const std::size_t level = (reinterpret_cast<std::uintptr_t>(send.data()) -
                             reinterpret_cast<std::uintptr_t>(memory.data()) - 1) %
                                kPage +
                            1;
  const Group group(1);
  for (const auto& [threads, lead] : {std::pair(1, 0), {1, 16}, {3, 1001}}) {
    const ScopedThreadCount count(threads);
    std::memset(memory.data(), 0, memory.size());
    unsigned char* recv = &memory[level + lead];
    EXPECT_TRUE(
        Succeeds(infinicclAllGather(send.data(), recv, kSize, infinicclUInt8, group[0], nullptr)));
    EXPECT_EQ(std::memcmp(recv, send.data(), kSize), 0) << lead;
    EXPECT_EQ(recv[-1], 0);
    EXPECT_EQ(recv[kSize], 0);
  }
}

}  // namespace
}  // namespace infini::test
