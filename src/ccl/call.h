// The description of one collective call, the same for every transport.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "infini/rt/data_type.h"
#include "runtime/fail.h"

namespace infini::ccl {

enum class Collective : std::uint8_t { kAllReduce, kAllGather };

// In the order of `infinicclRedOp_t`.
enum class Reduction : std::uint8_t { kSum, kProd, kMax, kMin, kAvg };

struct CollectiveTraits {
  std::string_view name;
  bool reduces;
  // Whether `recv` holds `count` elements per rank.
  bool gathers;
};

constexpr CollectiveTraits TraitsOf(Collective collective) {
  constexpr std::array<CollectiveTraits, 2> kTraits = {{
      {.name = "AllReduce", .reduces = true, .gathers = false},
      {.name = "AllGather", .reduces = false, .gathers = true},
  }};
  return kTraits[static_cast<std::size_t>(collective)];
}

// What all ranks of a call must agree on. It holds no pointer, so it can go to another process.
struct Signature {
  Collective collective = Collective::kAllReduce;
  rt::DataType dtype = rt::DataType::kInt8;
  Reduction reduction = Reduction::kSum;
  std::size_t count = 0;

  bool operator==(const Signature&) const = default;

  std::size_t block_bytes() const { return count * rt::ElementSize(dtype); }

  // For example "AllReduce (sum) of 512 float32".
  std::string ToString() const {
    constexpr std::array kReductions = {" (sum)", " (prod)", " (max)", " (min)", " (avg)"};
    const CollectiveTraits traits = TraitsOf(collective);
    const char* how = traits.reduces ? kReductions[static_cast<std::size_t>(reduction)] : "";
    return Concat(traits.name, how, " of ", count, " ", dtype);
  }
};

struct Call {
  Signature signature;
  const void* send = nullptr;
  void* recv = nullptr;
  void* stream = nullptr;
};

}  // namespace infini::ccl
