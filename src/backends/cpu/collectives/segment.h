// The memory that a group's ranks share, whether they are threads or processes.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "backends/cpu/waiting.h"
#include "ccl/transport.h"

namespace infini::cpu {

// Processors fetch cache lines in pairs, so data with different writers is kept this far apart.
inline constexpr std::size_t kApart = 128;

// A rank's word to others, in a pair of cache lines: what it is doing, and a little data.
struct alignas(kApart) Post {
  // Where a rank's own buffers are, for peers that can reach them.
  struct Buffers {
    const std::byte* send;
    std::byte* recv;
  };

  // Written last. Posts are numbered from 1, and alternate between two places.
  std::atomic<std::uint64_t> number;
  ccl::Signature signature;
  union {
    Buffers buffers;
    std::array<std::byte, 104> data;
  };
};
using Posts = std::array<Post, 2>;

// A bit for each rank.
using RankSet = std::array<std::uint64_t, ccl::kMaxRanks / 64>;

struct alignas(kApart) Seat {
  enum class State : std::uint32_t { kPresent, kLeft };

  Posts posts;
  // Counts this rank's accesses to other ranks' buffers that are under way.
  alignas(kApart) std::atomic<int> accesses;

  alignas(kApart) std::atomic<State> state;
  // The same for ranks of one process.
  std::uint64_t process;
  // Where `process` lies in the rank's own memory, and whether it could read that in every peer.
  const void* probe;
  bool reads_peers;

  // While the rank is stuck in a call: for whom it waits, which wait of its life that is,
  // and how often it has looked.
  alignas(kApart) std::array<std::atomic<std::uint64_t>, RankSet().size()> awaited;
  std::atomic<std::uint64_t> wait_number;
  std::atomic<std::uint64_t> looks;
  std::atomic<std::uint64_t> stuck_in[2];

  // Written once, before the rank names itself in `Header::failed_by`.
  infinicclResult_t failure;
  std::array<char, 500> failure_text;
};

// Messages from one rank to another.
struct Channel {
  Posts sends;
  Posts receives;
  // Bytes, since the group began.
  alignas(kApart) std::atomic<std::uint64_t> written;
  alignas(kApart) std::atomic<std::uint64_t> consumed;
};

struct Header {
  // The first rank to fail the group, plus 1.
  alignas(kApart) std::atomic<int> failed_by;
  alignas(kApart) Signal signal;
};

// A mapping of that memory. It starts as zeros, and holds under 6 MiB per rank.
class Segment {
 public:
  // Each rank has two of these, for the two posts.
  static constexpr std::size_t kStageBytes = std::size_t{256} << 10;

  static std::size_t BytesFor(int ranks);

  // Of `file`; or private to this process, if that is -1.
  Segment(int ranks, int file);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  int ranks() const { return ranks_; }
  std::size_t ring_bytes() const { return ring_bytes_; }
  std::size_t slot_bytes() const { return ring_bytes_ / kSlotsInRing; }

  Header& header() const { return *reinterpret_cast<Header*>(base_); }
  Seat& seat(int rank) const { return reinterpret_cast<Seat*>(base_ + sizeof(Header))[rank]; }
  std::byte* stage(int rank, std::uint64_t post) const {
    return stages_ + (2 * static_cast<std::size_t>(rank) + post % 2) * kStageBytes;
  }
  Channel& channel(int from, int to) const {
    const std::size_t number = static_cast<std::size_t>(from) * ranks_ + to;
    return *reinterpret_cast<Channel*>(channels_ + number * ChannelBytes(ring_bytes_));
  }
  std::byte* ring(int from, int to) const {
    return reinterpret_cast<std::byte*>(&channel(from, to) + 1);
  }
  // Each channel has two, for messages that go along with their posts.
  std::byte* slot(int from, int to, std::uint64_t post) const {
    return ring(from, to) + ring_bytes_ + post % 2 * slot_bytes();
  }

 private:
  static constexpr std::size_t kSlotsInRing = 16;

  static std::size_t ChannelBytes(std::size_t ring_bytes) {
    return sizeof(Channel) + ring_bytes + 2 * (ring_bytes / kSlotsInRing);
  }

  int ranks_;
  std::size_t ring_bytes_;
  std::byte* base_ = nullptr;
  std::byte* stages_ = nullptr;
  std::byte* channels_ = nullptr;
};

// Throws `infinicclSystemError` with `errno`'s text.
[[noreturn]] void FailSystem(const std::string& action);

}  // namespace infini::cpu
