// mma, ldmatrix and cp.async, after the PTX ISA.
#include <cstring>
#include <vector>

#include "block.h"
#include "standin/halves.h"

namespace standin::gpu {
namespace {

constexpr int kLanes = 32;
constexpr LaneSet kWholeWarp = 0xFFFFFFFF;

void RequireWholeWarp(LaneSet lanes) {
  if (lanes != kWholeWarp) Fail("a matrix instruction needs all 32 lanes");
}

// With g = lane / 4 and p = lane % 4 * 2, a lane's registers hold pairs that start at
//   A: (g, p), (g + 8, p), (g, p + 8), (g + 8, p + 8), along a row;
//   B: (p, g), (p + 8, g), down a column;
//   C: (g, p), (g + 8, p), along a row.
template <float (*kWiden)(std::uint16_t)>
void MultiplyFragments(void* const* operands, LaneSet lanes) {
  RequireWholeWarp(lanes);
  ++block.mma_instructions;
  std::array<std::uint16_t, 16 * 16 + 16 * 8> narrow;
  constexpr int kStartOfB = 16 * 16;
  std::array<std::array<float, 8>, 16> c;
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto& own = *static_cast<MmaFragments*>(operands[lane]);
    const int g = lane / 4;
    const int p = lane % 4 * 2;
    for (int i = 0; i < 4; ++i) {
      std::memcpy(&narrow[(g + i % 2 * 8) * 16 + p + i / 2 * 8], &own.a[i], 4);
      narrow[kStartOfB + (p + i % 2 + i / 2 * 8) * 8 + g] = own.b[i / 2] >> (i % 2 * 16);
      c[g + i / 2 * 8][p + i % 2] = own.c[i];
    }
  }
  std::array<float, narrow.size()> wide;
  for (std::size_t i = 0; i < wide.size(); ++i) wide[i] = kWiden(narrow[i]);
  for (int k = 0; k < 16; ++k) {
    for (int m = 0; m < 16; ++m) {
      for (int n = 0; n < 8; ++n) c[m][n] += wide[m * 16 + k] * wide[kStartOfB + k * 8 + n];
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    auto& own = *static_cast<MmaFragments*>(operands[lane]);
    for (int i = 0; i < 4; ++i) own.c[i] = c[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
  }
}

struct MatrixLoad {
  int count;
  bool transposed;
  std::uint32_t row_address;
  std::uint32_t* registers;
};

// Lane 8 m + r names row r of matrix m, of which each lane gets a pair, placed like one of C.
void DeliverMatrices(void* const* operands, LaneSet lanes) {
  RequireWholeWarp(lanes);
  const auto load = [&](int lane) { return *static_cast<MatrixLoad*>(operands[lane]); };
  for (int matrix = 0; matrix < load(0).count; ++matrix) {
    std::array<std::array<std::uint16_t, 8>, 8> rows;
    for (int row = 0; row < 8; ++row) {
      const std::uint32_t address = load(matrix * 8 + row).row_address;
      if (address % 16 != 0) Fail("misaligned row in ldmatrix");
      std::memcpy(&rows[row], SharedPointer(address), 16);
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto element = [&](int i) -> std::uint32_t {
        const int along = lane % 4 * 2 + i;
        return load(lane).transposed ? rows[along][lane / 4] : rows[lane / 4][along];
      };
      load(lane).registers[matrix] = element(0) | element(1) << 16;
    }
  }
}

struct Copy {
  char* to;
  std::array<char, 16> bytes;
  std::uint32_t size;
  int group;
};

struct PendingCopies {
  std::vector<Copy> copies;
  int committed;
};

std::array<PendingCopies, kMostThreads> pending_copies;

}  // namespace

void Mma(Half type, MmaFragments& fragments) {
  MeetInWarp(kWholeWarp,
             type == Half::kF16 ? MultiplyFragments<FromF16> : MultiplyFragments<FromBf16>,
             &fragments);
}

// NOLINTNEXTLINE(readability-non-const-parameter)
void LoadMatrices(int count, bool transposed, std::uint32_t address, std::uint32_t* registers) {
  MatrixLoad load = {count, transposed, address, registers};
  MeetInWarp(kWholeWarp, DeliverMatrices, &load);
}

// The copy may land at any time until the wait, so until then its target holds NaN.
void CopyAsync(std::uint32_t to, std::uintptr_t from, std::uint32_t size, std::uint32_t from_size) {
  if (from_size > size) Fail("cp.async reads %u bytes to write %u", from_size, size);
  if (to % size != 0 || (from_size > 0 && from % size != 0)) Fail("misaligned cp.async");
  PendingCopies& pending = pending_copies[block.running->rank];
  Copy copy = {SharedPointer(to), {}, size, pending.committed};
  if (from_size > 0) std::memcpy(copy.bytes.data(), BitCast<const char*>(from), from_size);
  std::memset(copy.to, 0xFF, size);
  pending.copies.push_back(copy);
}

void CommitCopies() { ++pending_copies[block.running->rank].committed; }

void WaitForCopies(int groups_left) {
  PendingCopies& pending = pending_copies[block.running->rank];
  auto copy = pending.copies.begin();
  for (; copy != pending.copies.end() && copy->group < pending.committed - groups_left; ++copy) {
    std::memcpy(copy->to, copy->bytes.data(), copy->size);
  }
  pending.copies.erase(pending.copies.begin(), copy);
}

void DropCopies() {
  PendingCopies& pending = pending_copies[block.running->rank];
  pending.copies.clear();
  pending.committed = 0;
}

}  // namespace standin::gpu
