// How a call's data travels. It follows from the signature and the number of ranks alone.
#pragma once

#include <cstddef>

#include "ccl/call.h"

namespace infini::mpi {

// Every message starts with its call's signature.
inline constexpr std::size_t kHeaderBytes = 64;
// Every receive has room for that much after it, whatever its sender has called.
inline constexpr std::size_t kMostMessageBytes = std::size_t{256} << 10;

struct Route {
  Route(const ccl::Signature& signature, int ranks);

  // Whether `size` bytes from each rank go through log n relays, and not straight to each taker.
  // They are `dealt` if each taker gets other ones.
  bool Relays(std::size_t size, bool dealt) const;

  int ranks;
  bool is_rooted;
  // Each rank combines a slice, and a second exchange spreads the slices. Otherwise one does.
  bool is_sliced;
  // Of each block.
  std::size_t piece_bytes;
};

}  // namespace infini::mpi
