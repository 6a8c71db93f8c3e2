#include "backends/mpi/task.h"

#include <algorithm>
#include <set>

namespace infini::mpi {

using ccl::CommError;

bool Task::Advance() {
  channel_.RequireSound();
  bool moved = strands_.empty();
  if (moved) Start();
  for (Strand& strand : strands_) {
    moved = AdvanceStrand(strand) || moved;
    // Only the first piece shows that all ranks agree, so nothing is written before it has.
    if (!is_agreed_) break;
  }
  if (!moved) {
    CheckDeadline();
    return false;
  }
  moved_ = Patience::Clock::now();
  done_ = std::ranges::all_of(strands_, &Strand::is_idle);
  return true;
}

void Task::Abandon(infinicclResult_t result, std::string_view reason) noexcept {
  if (done_) return;
  channel_.Fail(result, reason);
  for (Strand& strand : strands_) strand.Abandon();
}

void Task::Start() {
  const std::size_t bytes = Strand::MemoryBytes(call_.signature, route_);
  std::byte* memory = channel_.Memory(call_.lane(), route_.strands * bytes);
  for (int index = 0; index < route_.strands; ++index) {
    const std::size_t offset = index * route_.piece_bytes;
    if (index > 0 && offset >= call_.signature.block_bytes()) return;
    strands_.emplace_back(channel_, call_, route_, index, memory + index * bytes).Start(offset);
  }
}

bool Task::AdvanceStrand(Strand& strand) {
  if (strand.is_idle() || !strand.Poll()) return false;
  strand.Continue();
  is_agreed_ = is_agreed_ || strand.has_heard_all();
  const std::size_t next = strand.offset() + route_.strands * route_.piece_bytes;
  if (strand.is_idle() && next < call_.signature.block_bytes()) strand.Start(next);
  return true;
}

void Task::CheckDeadline() {
  if (!channel_.IsOverdue(Patience::Clock::now() - moved_)) return;
  std::set<int> absent;
  for (const int peer : std::ranges::find_if_not(strands_, &Strand::is_idle)->Absent()) {
    absent.insert(channel_.NameOf(peer));
  }
  throw CommError(infinicclRemoteError,
                  Concat(Lateness(channel_.rank(), channel_.options()), call_.signature.ToString(),
                         "; absent ranks: ", Join(absent)));
}

void Drive(std::vector<Lane>& lanes) {
  const auto abandon = [&](const auto& explain) {
    const auto lock = LockLibrary();
    for (Lane& lane : lanes) {
      for (Task& task : lane) explain(task);
    }
  };
  try {
    std::size_t busy = lanes.size();
    for (Patience patience; busy > 0; patience.Pause()) {
      const auto lock = LockLibrary();
      for (Lane& lane : lanes) {
        if (lane.empty()) continue;
        if (lane.front().Advance()) patience.Renew();
        if (lane.front().done()) lane.pop_front();
        if (lane.empty() && --busy == 0) return;
      }
    }
  } catch (const CommError& error) {
    abandon([&](Task& task) { task.Abandon(error.result(), error.what()); });
    throw;
  } catch (...) {
    abandon([](Task& task) {
      task.Abandon(
          infinicclRemoteError,
          Concat("rank ", task.channel().NameOf(task.channel().rank()), " was interrupted"));
    });
    throw;
  }
}

}  // namespace infini::mpi
