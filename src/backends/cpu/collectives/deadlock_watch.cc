#include "backends/cpu/collectives/deadlock_watch.h"

#include <algorithm>
#include <bit>

namespace infini::cpu {
namespace {

using SignatureBits = std::array<std::uint64_t, 2>;

// With its padding as a value, so that all of its bits are defined.
struct PaddedSignature {
  ccl::Collective collective;
  rt::DataType dtype;
  ccl::Reduction reduction;
  std::uint8_t padding;
  std::int32_t peer;
  std::size_t count;
};

void Insert(RankSet& set, int rank) { set[rank / 64] |= std::uint64_t{1} << rank % 64; }

bool Holds(const RankSet& set, int rank) { return (set[rank / 64] >> rank % 64 & 1) != 0; }

}  // namespace

DeadlockWatch::DeadlockWatch(const Task& task) : member_(task.member()) {
  const ccl::Signature& call = task.call().signature;
  const auto bits = std::bit_cast<SignatureBits>(
      PaddedSignature{call.collective, call.dtype, call.reduction, 0, call.peer, call.count});
  member_.seat().stuck_in[0].store(bits[0]);
  member_.seat().stuck_in[1].store(bits[1]);
}

DeadlockWatch::~DeadlockWatch() { Show({}); }

void DeadlockWatch::Show(const RankSet& awaited) {
  if (awaited == shown_) return;
  shown_ = awaited;
  Seat& seat = member_.seat();
  for (std::size_t i = 0; i < awaited.size(); ++i) seat.awaited[i].store(awaited[i]);
  seat.wait_number.fetch_add(1);
}

void DeadlockWatch::Look(std::span<Task* const> tasks) {
  RankSet awaited{};
  for (Task* task : tasks) {
    if (&task->member() != &member_) continue;
    const int rank = task->Awaited();
    if (rank < 0) return Show({});
    Insert(awaited, rank);
  }
  Show(awaited);
  member_.seat().looks.fetch_add(1);

  const std::vector<Waiter> knot = FindKnot();
  const auto same_wait = [](const Waiter& a, const Waiter& b) {
    return a.rank == b.rank && a.wait_number == b.wait_number;
  };
  const auto looked_again = [](const Waiter& a, const Waiter& b) { return a.looks >= b.looks + 2; };
  if (!std::ranges::equal(knot, first_seen_, same_wait)) {
    first_seen_ = knot;
  } else if (!knot.empty() && std::ranges::equal(knot, first_seen_, looked_again)) {
    Report(knot);
  }
}

// All ranks that this one's waits lead to. Empty unless each of them waits, and one for this rank.
std::vector<DeadlockWatch::Waiter> DeadlockWatch::FindKnot() const {
  std::vector<Waiter> knot;
  RankSet reached{};
  std::vector<int> unvisited = {member_.rank()};
  while (!unvisited.empty()) {
    const Seat& seat = member_.segment().seat(unvisited.back());
    knot.push_back({unvisited.back(), seat.wait_number.load(), seat.looks.load()});
    unvisited.pop_back();
    RankSet awaited{};
    for (std::size_t i = 0; i < awaited.size(); ++i) awaited[i] = seat.awaited[i].load();
    if (awaited == RankSet{} || seat.wait_number.load() != knot.back().wait_number) return {};
    for (int rank = 0; rank < member_.ranks(); ++rank) {
      if (!Holds(awaited, rank) || Holds(reached, rank)) continue;
      Insert(reached, rank);
      if (rank != member_.rank()) unvisited.push_back(rank);
    }
  }
  return Holds(reached, member_.rank()) ? knot : std::vector<Waiter>();
}

void DeadlockWatch::Report(std::vector<Waiter> knot) const {
  std::ranges::sort(knot, {}, &Waiter::rank);
  std::vector<std::string> calls;
  for (const Waiter& waiter : knot) {
    const Seat& seat = member_.segment().seat(waiter.rank);
    const SignatureBits bits = {seat.stuck_in[0].load(), seat.stuck_in[1].load()};
    calls.push_back(
        Concat("rank ", waiter.rank, " called ", std::bit_cast<ccl::Signature>(bits).ToString()));
  }
  member_.Fail(infinicclInvalidUsage,
               Concat("ranks disagree, and would wait for ever: ", Join(calls, ", but "),
                      "; put calls that depend on each other in a group"));
  member_.ThrowFailure();
}

}  // namespace infini::cpu
