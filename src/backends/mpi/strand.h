// Takes one piece of a call at a time through its rounds of nonblocking sends and receives.
//
// In an exchange every rank gets a part from every other: straight from it, or by Bruck's
// algorithms, where in round k a rank hands on to the one 2^k before it. Parts are only moved, and
// are combined once all are there, in rank order. So a sum's bits do not depend on the route.
//
// A call's first message to the rank before it always leaves at once, so some rank sees any
// disagreement and tells the others. None finishes first, as it must hear from all.
#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include "backends/mpi/channel.h"
#include "backends/mpi/route.h"
#include "ccl/pieces.h"

namespace infini::mpi {

// All but the constructor need the library's lock.
class Strand {
 public:
  static std::size_t MemoryBytes(const ccl::Signature& signature, const Route& route);

  Strand(Channel& channel, const ccl::Call& call, const Route& route, int index, std::byte* memory);

  // The piece starts `offset` bytes into each block.
  void Start(std::size_t offset);
  std::size_t offset() const { return offset_; }
  bool is_idle() const { return is_idle_; }

  // True once the round's transfers are done. `Continue` must follow.
  bool Poll();
  void Continue();
  // Whether it has heard from every rank in this piece.
  bool has_heard_all() const { return has_heard_all_; }

  std::set<int> Absent() const;
  void Abandon() noexcept;

 private:
  struct Transfer {
    MPI_Request request;
    int peer;
    // Null for a send.
    const std::byte* inbox;
  };

  const ccl::Signature& signature() const { return call_.signature; }
  // Each slot has a header before it.
  std::byte* Slot(int index) const;
  std::byte* Inbox(int peer) const { return Slot(2 * peer); }
  std::byte* Outbox(int peer) const { return Slot(2 * peer + 1); }
  // Where relays keep the part of the rank that far after this one. Shelves span several slots.
  std::byte* Shelf(int distance) const { return Outbox(1) + distance * part_bytes_; }
  const std::byte* Input(int block) const;
  std::byte* Output(int block) const;
  ccl::Slice SliceOf(int rank) const;

  // In this exchange: how much `from` has for `to`, where this rank has that, and where it has
  // what came.
  std::size_t PartBytes(int from, int to) const;
  const std::byte* PartFor(int to) const;
  const std::byte* PartFrom(int from) const;
  bool Deals() const { return route_.is_sliced ? !spreads_slices_ : signature().traits().scatters; }

  void StartExchange();
  void StartDirectRound();
  void StartRelays();
  void StartRelayRound();
  void FinishRelayRound() const;
  void FinishExchange();
  void Combine(std::byte* output, std::size_t size) const;

  void Send(std::byte* data, std::size_t size, int peer);
  void Receive(std::byte* inbox, int peer);
  void CheckAgreement(const Transfer& transfer) const;

  Channel& channel_;
  const ccl::Call& call_;
  const Route& route_;
  int rank_;
  int ranks_;
  int tag_;
  std::byte* memory_;
  std::vector<Transfer> transfers_;

  std::size_t offset_ = 0;
  std::size_t size_ = 0;
  std::size_t pieces_ = 0;
  bool is_idle_ = true;
  bool has_heard_all_ = false;
  bool spreads_slices_ = false;
  // How far the round's relay reaches; 0 in a direct exchange.
  int reach_ = 0;
  // Of the longest part.
  std::size_t part_bytes_ = 0;
};

}  // namespace infini::mpi
