#include "backends/cpu/collectives/rendezvous.h"

#include "runtime/fail.h"

namespace infini::cpu {

Rendezvous::Rendezvous(int ranks, std::chrono::duration<double> timeout)
    : seats_(ranks), timeout_(timeout) {}

void Rendezvous::Enter(int rank, const ccl::Call& call) {
  seats_[rank].call = call;
  seats_[rank].round.fetch_add(1);
  const std::uint64_t full = FullCount(rank);
  Arrive();
  // The failed bit makes the count look full too.
  const auto settled = [&] { return arrivals_.load() >= full; };
  const auto patience = std::chrono::duration_cast<std::chrono::nanoseconds>(timeout_);
  if (!arrived_.AwaitFor(settled, patience)) FailOnTimeout(rank);
  if ((arrivals_.load() & ~kFailed) < full) ThrowFailure();
  CheckAgreement(rank);
}

void Rendezvous::Leave(int rank) {
  Depart(rank);
  if (abandoned_.load()) ThrowFailure();
}

void Rendezvous::Abandon(int rank) {
  abandoned_.store(true);
  Fail({infinicclRemoteError, Concat("rank ", rank, " could not do its part of a call")});
  Depart(rank);
}

void Rendezvous::Fail(const ccl::CommError& reason) {
  const std::scoped_lock lock(failure_mutex_);
  if (!failure_) failure_ = reason;
  arrivals_.fetch_or(kFailed);
  arrived_.Notify();
}

void Rendezvous::Arrive() {
  std::uint64_t seen = arrivals_.load();
  do {
    if ((seen & kFailed) != 0) ThrowFailure();
  } while (!arrivals_.compare_exchange_weak(seen, seen + 1));
  if ((seen + 1) % seats_.size() == 0) arrived_.Notify();
}

// Needs no deadline: every rank is inside the round, and gets here in bounded time.
void Rendezvous::Depart(int rank) {
  const std::uint64_t full = FullCount(rank);
  if (departures_.fetch_add(1) + 1 == full) return departed_.Notify();
  departed_.Await([&] { return departures_.load() >= full; });
}

void Rendezvous::FailOnTimeout(int rank) {
  std::vector<int> absent;
  for (int peer = 0; peer < ranks(); ++peer) {
    if (FullCount(peer) < FullCount(rank)) absent.push_back(peer);
  }
  Fail({infinicclRemoteError,
        Concat("rank ", rank, " waited ", timeout_.count(), " s (INFINI_CCL_TIMEOUT) in ",
               CallOf(rank).signature.ToString(), "; absent ranks: ", Join(absent))});
}

void Rendezvous::CheckAgreement(int rank) {
  const ccl::Signature& first = CallOf(0).signature;
  for (int peer = 1; peer < ranks(); ++peer) {
    const ccl::Signature& other = CallOf(peer).signature;
    if (other == first) continue;
    Fail({infinicclInvalidUsage, Concat("ranks disagree: rank 0 called ", first.ToString(),
                                        ", but rank ", peer, " called ", other.ToString())});
    Depart(rank);
    ThrowFailure();
  }
}

void Rendezvous::ThrowFailure() {
  const std::scoped_lock lock(failure_mutex_);
  throw ccl::CommError(failure_.value());
}

}  // namespace infini::cpu
