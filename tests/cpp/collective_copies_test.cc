// Each way of copying, at the sizes and the offsets within a page that choose its paths.
#include <gtest/gtest.h>

#include <cstring>
#include <vector>

#include "backends/cpu/collectives/copies.h"
#include "backends/cpu/collectives/staging_copy.h"

namespace infini::cpu {
namespace {

using Copy = void (*)(std::byte* to, const std::byte* from, std::size_t size);

class Copies : public testing::Test {
 protected:
  Copies() {
    for (std::size_t i = 0; i < kHalf; ++i) memory_[i] = static_cast<std::byte>(1 + i % 251);
  }

  // Whether `copy` writes those bytes and no others, to `lead` bytes further into a page.
  bool IsExact(Copy copy, std::size_t start, std::size_t lead, std::size_t size) {
    std::byte* target = memory_.data() + kHalf;
    std::memset(target, 0, kHalf);
    std::memset(expected_.data(), 0, kHalf);
    std::memcpy(expected_.data() + start + lead, memory_.data() + start, size);
    copy(target + start + lead, memory_.data() + start, size);
    return std::memcmp(target, expected_.data(), kHalf) == 0;
  }

 private:
  static constexpr std::size_t kHalf = std::size_t{8} * 4096;
  std::vector<std::byte> memory_ = std::vector<std::byte>(2 * kHalf);
  std::vector<std::byte> expected_ = std::vector<std::byte>(kHalf);
};

TEST_F(Copies, WriteTheirBytesAndNoOthers) {
  for (const Copy copy : {CopyByLines, CopyInCache, CopyPastCache, CopyForReader, CopyBytes}) {
    for (const std::size_t size : {0, 1, 63, 64, 65, 2047, 2048, 2113, 16384, 20001}) {
      for (const std::size_t lead : {0, 1, 16, 31, 32, 255, 256, 4080}) {
        for (const std::size_t start : {64, 71}) {
          EXPECT_TRUE(IsExact(copy, start, lead, size)) << size << " bytes, lead " << lead;
        }
      }
    }
  }
}

// Enough writes for each of its ways to have a turn.
TEST_F(Copies, ForAReaderAreExactWhicheverWayIsChosen) {
  for (std::size_t i = 0; i < 100; ++i) EXPECT_TRUE(IsExact(CopyForReader, i, 1024, 16384 + i));
}

}  // namespace
}  // namespace infini::cpu
