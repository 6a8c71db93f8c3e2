// How a call's data travels. It follows from the signature and the number of ranks alone.
#pragma once

#include <cstddef>

#include "ccl/call.h"

namespace infini::mpi {

// Every message starts with its call's signature.
inline constexpr std::size_t kHeaderBytes = 64;

struct Route {
  Route(const ccl::Signature& signature, int rank_count);

  // Whether `size` bytes from each rank go through log n relays, and not straight to each taker.
  // They are `dealt` if each taker gets other ones.
  bool Relays(std::size_t size, bool dealt) const;

  int ranks;
  bool is_rooted;
  // Each rank combines a slice, and a second exchange spreads the slices. Otherwise one does.
  bool is_sliced;
  // What every receive has room for after the header, whatever its sender has called.
  std::size_t message_bytes;
  // How many pieces may be under way at once, and how much of each block one has.
  int strands;
  std::size_t piece_bytes;
};

}  // namespace infini::mpi
