#include "backends/mpi/route.h"

#include <algorithm>
#include <bit>

#include "ccl/pieces.h"

namespace infini::mpi {
namespace {

static_assert(sizeof(ccl::Signature) <= kHeaderBytes);

// Over TCP, a message costs about as much as that many bytes more.
constexpr std::size_t kBytesPerMessage = 16384;
// What one strand of a collective may send at once, and receive.
constexpr std::size_t kStrandBytes = std::size_t{2} << 20;

// Slices spare a rank from sending a whole block to each of the others.
bool IsWorthSlicing(const ccl::Signature& signature, int ranks) {
  const ccl::CollectiveTraits& traits = signature.traits();
  if (signature.IsMessage() || traits.scatters || traits.gathers || ranks <= 2) return false;
  // With a root, they only spread its load, and take n times the messages.
  const bool is_rooted = traits.from_root || traits.to_root;
  return signature.block_bytes() > (is_rooted ? 4 : 1) * kMostMessageBytes / ranks;
}

std::size_t MessageBytes(const ccl::Signature& signature, int ranks) {
  if (signature.IsMessage()) return kMostMessageBytes;
  constexpr std::size_t kAlignment = ccl::Pieces::kAlignment;
  return std::min(kMostMessageBytes, kStrandBytes / ranks / kAlignment * kAlignment);
}

}  // namespace

Route::Route(const ccl::Signature& signature, int rank_count)
    : ranks(rank_count),
      is_rooted(signature.traits().from_root || signature.traits().to_root),
      is_sliced(IsWorthSlicing(signature, ranks)),
      piece_bytes(MessageBytes(signature, ranks) * (is_sliced ? ranks : 1)) {}

bool Route::Relays(std::size_t size, bool dealt) const {
  const auto count = static_cast<std::size_t>(ranks);
  const std::size_t steps = std::bit_width(count - 1);
  if (count * size > kMostMessageBytes) return false;
  // Relays know of no root, so they carry what nobody needs.
  const std::size_t direct = (count - 1) * (kBytesPerMessage + (is_rooted ? 0 : size));
  const std::size_t carried = dealt ? steps * (count / 2) : count - 1;
  return steps * kBytesPerMessage + carried * size < direct;
}

}  // namespace infini::mpi
