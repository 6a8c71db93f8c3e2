// The description of one call, the same for every transport.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "infini/rt/data_type.h"
#include "runtime/fail.h"

namespace infini::ccl {

enum class Collective : std::uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kGather,
  kScatter,
  kAllToAll,
  kBarrier,
  kSend,
  kRecv,
};

// In the order of `infinicclRedOp_t`.
enum class Reduction : std::uint8_t { kSum, kProd, kMax, kMin, kAvg };

// Every collective moves a block from each rank that gives to each rank that takes.
struct CollectiveTraits {
  std::string_view name;
  // `send` has a block for each rank, rather than one for all.
  bool scatters = false;
  // `recv` keeps each rank's block, or their reduction.
  bool gathers = false;
  bool reduces = false;
  // Only the root gives, or only the root takes.
  bool from_root = false;
  bool to_root = false;
};

// In the order of `Collective`.
inline constexpr std::array<CollectiveTraits, 11> kCollectiveTraits = {{
    {.name = "AllReduce", .reduces = true},
    {.name = "Reduce", .reduces = true, .to_root = true},
    {.name = "ReduceScatter", .scatters = true, .reduces = true},
    {.name = "Broadcast", .from_root = true},
    {.name = "AllGather", .gathers = true},
    {.name = "Gather", .gathers = true, .to_root = true},
    {.name = "Scatter", .scatters = true, .from_root = true},
    {.name = "AllToAll", .scatters = true, .gathers = true},
    {.name = "Barrier"},
    {.name = "Send"},
    {.name = "Recv"},
}};

// What the ranks of a call must agree on. It holds no pointer, so it can go to another process.
struct Signature {
  Collective collective = Collective::kAllReduce;
  rt::DataType dtype = rt::DataType::kInt8;
  Reduction reduction = Reduction::kSum;
  // The root, or the other rank of a send or receive.
  std::int32_t peer = 0;
  std::size_t count = 0;

  bool operator==(const Signature&) const = default;

  const CollectiveTraits& traits() const {
    return kCollectiveTraits[static_cast<std::size_t>(collective)];
  }
  bool IsMessage() const { return collective >= Collective::kSend; }
  bool Gives(int rank) const {
    return collective != Collective::kRecv && (!traits().from_root || rank == peer);
  }
  bool Takes(int rank) const {
    return collective != Collective::kSend && (!traits().to_root || rank == peer);
  }

  std::size_t block_bytes() const { return count * rt::ElementSize(dtype); }

  // The sizes of a rank's buffers; 0 for one that the call does not use.
  std::size_t SendBytes(int rank, int ranks) const {
    return Gives(rank) ? block_bytes() * (traits().scatters ? ranks : 1) : 0;
  }
  std::size_t RecvBytes(int rank, int ranks) const {
    return Takes(rank) ? block_bytes() * (traits().gathers ? ranks : 1) : 0;
  }

  // For example "Reduce (sum) of 512 float32 to rank 1".
  std::string ToString() const {
    if (collective == Collective::kBarrier) return Text(traits().name);
    constexpr std::array kReductions = {" (sum)", " (prod)", " (max)", " (min)", " (avg)"};
    const char* how = traits().reduces ? kReductions[static_cast<std::size_t>(reduction)] : "";
    std::string text = Concat(traits().name, how, " of ", count, " ", dtype);
    if (traits().to_root || collective == Collective::kSend) text += Concat(" to rank ", peer);
    if (traits().from_root || collective == Collective::kRecv) text += Concat(" from rank ", peer);
    return text;
  }
};

struct Call {
  Signature signature;
  const void* send = nullptr;
  void* recv = nullptr;
  void* stream = nullptr;
  // Other threads may be in calls on the rank's other lanes, or start them. Not in the C API.
  bool concurrent = false;

  // Calls on one lane of a rank run in order. Its collectives are one lane; so are its sends to
  // each peer, and its receives from each.
  std::size_t lane() const {
    if (!signature.IsMessage()) return 0;
    return 2 * static_cast<std::size_t>(signature.peer) +
           (signature.collective == Collective::kSend ? 1 : 2);
  }
};

}  // namespace infini::ccl
