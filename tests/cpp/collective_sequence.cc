#include "collective_sequence.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <random>
#include <string>

#include "runtime/dtypes.h"

namespace infini::test {
namespace {

using Bytes = std::string;
using Random = std::minstd_rand;

enum Kind : std::uint8_t {
  kAllReduce,
  kReduce,
  kReduceScatter,
  kBroadcast,
  kAllGather,
  kGather,
  kScatter,
  kAllToAll,
  kBarrier,
  kMessage,
};

// Data repeats after this many elements, which keeps the reference cheap. No piece is a multiple.
constexpr std::size_t kPeriod = 61;

struct Step {
  Kind kind;
  infinicclDataType_t datatype;
  infinicclRedOp_t op;
  // A message goes from `root` to `receiver`.
  int root;
  int receiver;
  std::size_t count;
  unsigned seed;

  rt::DataType dtype() const { return static_cast<rt::DataType>(datatype); }
  std::size_t block() const { return kind == kBarrier ? 0 : count * rt::ElementSize(dtype()); }
  bool scatters() const { return kind == kReduceScatter || kind == kScatter || kind == kAllToAll; }
  bool gathers() const { return kind == kAllGather || kind == kGather || kind == kAllToAll; }
  bool rooted() const { return kind == kBroadcast || kind == kScatter || kind == kMessage; }
  bool Takes(int rank) const {
    if (kind == kMessage) return rank == receiver;
    return rank == root || (kind != kReduce && kind != kGather);
  }
};

// Algorithms change at powers of two, so half of the sizes are at one or beside it.
Step RandomStep(Random& random, int ranks) {
  Step step{.kind = static_cast<Kind>(std::min<int>(random() % 13, kMessage)),
            .datatype = static_cast<infinicclDataType_t>(random() % infinicclNumTypes),
            .op = static_cast<infinicclRedOp_t>(random() % infinicclNumOps),
            .root = static_cast<int>(random() % ranks),
            .receiver = static_cast<int>(random() % ranks),
            .count = 0,
            .seed = static_cast<unsigned>(random())};
  const int longest = random() % 4 != 0 ? 17 : step.scatters() || step.gathers() ? 19 : 21;
  const std::size_t power = (std::size_t{1} << random() % longest) / rt::ElementSize(step.dtype());
  if (power > 0) step.count = power - 1 + random() % (random() % 2 == 0 ? 3 : power);
  return step;
}

// One period of the block that `from` has for `to`. Sums of these floats depend on their order.
template <typename T>
std::array<T, kPeriod> Period(const Step& step, int from, int to) {
  std::uint64_t state = step.seed * std::uint64_t{4096} + from * 64 + (step.scatters() ? to : 0);
  std::array<T, kPeriod> values{};
  for (T& value : values) {
    state = (state ^ state >> 29) * 0x9e3779b97f4a7c15 + 1;
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(state >> (64 - 8 * sizeof(T)));
    } else {
      value = static_cast<T>(static_cast<double>(state >> 11) / 0x1p51 - 2);
    }
  }
  return values;
}

template <typename T>
std::array<T, kPeriod> ReducedPeriod(const Step& step, int ranks, int to) {
  __extension__ using Integer = __int128;
  using Wide = std::conditional_t<std::is_integral_v<T>, Integer,
                                  std::conditional_t<sizeof(T) == 8, double, float>>;
  std::array<Wide, kPeriod> totals{};
  for (int from = 0; from < ranks; ++from) {
    const std::array<T, kPeriod> values = Period<T>(step, from, to);
    for (std::size_t i = 0; i < kPeriod; ++i) {
      const auto value = static_cast<Wide>(values[i]);
      Wide& total = totals[i];
      if (from == 0) {
        total = value;
      } else if (step.op == infinicclMax || step.op == infinicclMin) {
        total = (step.op == infinicclMax) == (value > total) ? value : total;
      } else if (step.op != infinicclProd) {
        total += value;
      } else if constexpr (std::is_integral_v<T>) {
        total = static_cast<std::uint64_t>(total) * static_cast<std::uint64_t>(value);
      } else {
        total *= value;
      }
    }
  }
  std::array<T, kPeriod> result{};
  const auto divisor = static_cast<Wide>(step.op == infinicclAvg ? ranks : 1);
  for (std::size_t i = 0; i < kPeriod; ++i) result[i] = static_cast<T>(totals[i] / divisor);
  return result;
}

constexpr int kReduced = -1;

// Writes the block that `from` has for `to`, or the reduction of all ranks' blocks for it.
void WriteBlock(char* block, const Step& step, int ranks, int from, int to) {
  const std::size_t size = step.block();
  std::size_t done = std::min(size, kPeriod * rt::ElementSize(step.dtype()));
  rt::VisitDataType(step.dtype(), [&]<typename T>(T) {
    const auto period =
        from == kReduced ? ReducedPeriod<T>(step, ranks, to) : Period<T>(step, from, to);
    std::memcpy(block, period.data(), done);
  });
  for (; done < size; done *= 2) std::memcpy(block + done, block, std::min(done, size - done));
}

// One rank's part in a step. Both of its buffers lie in one stretch of memory, between guards.
class Part {
 public:
  Part(const Step& step, infinicclComm_t comm) : step_(step), comm_(comm) {
    infinicclCommCount(comm, &ranks_);
    infinicclCommUserRank(comm, &rank_);
    const bool gives = !step.rooted() || rank_ == step.root;
    const int sent = !gives ? 0 : step.scatters() ? ranks_ : 1;
    const int received = !step.Takes(rank_) ? 0 : step.gathers() ? ranks_ : 1;
    Place(sent * step.block(), received * step.block());
    for (int to = 0; to < sent; ++to) {
      WriteBlock(&memory_[send_ + to * step.block()], step, ranks_, rank_, to);
    }
    expected_ = memory_;
    for (int i = 0; i < received; ++i) {
      const int from = step.gathers() ? i : step.rooted() ? step.root : kReduced;
      WriteBlock(&expected_[recv_ + i * step.block()], step, ranks_, from, rank_);
    }
  }

  infinicclResult_t Call() {
    const auto [kind, type, op, root, receiver, count, seed] = step_;
    const char* send = send_ == 0 ? nullptr : &memory_[send_];
    char* recv = recv_ == 0 ? nullptr : &memory_[recv_];
    switch (kind) {
      case kAllReduce:
        return infinicclAllReduce(send, recv, count, type, op, comm_, nullptr);
      case kReduce:
        return infinicclReduce(send, recv, count, type, op, root, comm_, nullptr);
      case kReduceScatter:
        return infinicclReduceScatter(send, recv, count, type, op, comm_, nullptr);
      case kBroadcast:
        if (send == recv) return infinicclBcast(recv, count, type, root, comm_, nullptr);
        return infinicclBroadcast(send, recv, count, type, root, comm_, nullptr);
      case kAllGather:
        return infinicclAllGather(send, recv, count, type, comm_, nullptr);
      case kGather:
        return infinicclGather(send, recv, count, type, root, comm_, nullptr);
      case kScatter:
        return infinicclScatter(send, recv, count, type, root, comm_, nullptr);
      case kAllToAll:
        return infinicclAllToAll(send, recv, count, type, comm_, nullptr);
      case kBarrier:
        return infinicclBarrier(comm_, nullptr);
      case kMessage:
        break;
    }
    const infinicclResult_t sent = rank_ == root
                                       ? infinicclSend(send, count, type, receiver, comm_, nullptr)
                                       : infinicclSuccess;
    if (sent != infinicclSuccess || rank_ != receiver) return sent;
    return infinicclRecv(recv, count, type, root, comm_, nullptr);
  }

  void Check() const {
    if (memory_ == expected_) return;
    ADD_FAILURE() << "byte " << std::ranges::mismatch(memory_, expected_).in1 - memory_.begin()
                  << " is wrong on rank " << rank_ << " of " << ranks_ << ": kind " << +step_.kind
                  << ", " << step_.count << " of dtype " << step_.datatype << ", op " << step_.op
                  << ", root " << step_.root << ", send at " << send_ << ", recv at " << recv_;
  }

 private:
  // Apart, at one address, or one as the rank's block of the other; in half of the steps, each
  // rank chooses for itself. A buffer that the call does not use may be null, which is offset 0.
  void Place(std::size_t sent, std::size_t received) {
    Random random(step_.seed / 2 + step_.seed % 2 * rank_ * 7919);
    random.discard(2);
    const std::size_t guard = 64 + random() % 8 * rt::ElementSize(step_.dtype());
    const auto form = random() % 3;
    send_ = recv_ = guard;
    if (form == 0) recv_ += sent + guard;
    if (form == 1 && sent > 0 && received > 0 && sent != received) {
      (sent < received ? send_ : recv_) += rank_ * step_.block();
    }
    memory_.assign(std::max(send_ + sent, recv_ + received) + guard, '\xa5');
    if (random() % 2 == 0) return;
    if (sent == 0) send_ = 0;
    if (received == 0) recv_ = 0;
  }

  Step step_;
  infinicclComm_t comm_;
  int rank_ = 0;
  int ranks_ = 0;
  Bytes memory_;
  Bytes expected_;
  std::size_t send_ = 0;
  std::size_t recv_ = 0;
};

}  // namespace

infinicclResult_t RunSequence(const std::vector<infinicclComm_t>& comms, unsigned seed,
                              int rounds) {
  int ranks = 0;
  infinicclResult_t result = infinicclCommCount(comms.front(), &ranks);
  Random random(seed);
  for (int round = 0; round < rounds && result == infinicclSuccess; ++round) {
    const auto steps = random() % 4 == 0 ? 2 + random() % 5 : 1;
    bool grouped = steps > 1 || comms.size() > 1;
    std::list<Part> parts;
    for (std::size_t i = 0; i < steps; ++i) {
      const Step step = RandomStep(random, ranks);
      grouped = grouped || (step.kind == kMessage && step.root == step.receiver);
      for (infinicclComm_t comm : comms) parts.emplace_back(step, comm);
    }
    if (grouped) infinicclGroupStart();
    for (Part& part : parts) result = part.Call();
    if (grouped) result = infinicclGroupEnd();
    if (result != infinicclSuccess) break;
    for (const Part& part : parts) part.Check();
  }
  return result;
}

}  // namespace infini::test
