#include "backends/mpi/route.h"

#include <algorithm>
#include <bit>

#include "backends/mpi/channel.h"
#include "ccl/pieces.h"

namespace infini::mpi {
namespace {

static_assert(sizeof(ccl::Signature) <= kHeaderBytes);

// Over TCP, a message costs about as much as that many bytes more.
constexpr std::size_t kBytesPerMessage = 32768;
// What a rank's collectives may have on their way out, and as much on their way in.
constexpr std::size_t kBytesUnderWay = std::size_t{4} << 20;
// Over TCP, Open MPI sends up to 64 KiB at once. A longer message first waits for an answer, and
// takes twice as long for each byte. MPICH has short ones wait too, so it does best with few.
constexpr std::size_t kShortMessageBytes = std::size_t{63} << 10;
#ifdef MPICH
constexpr std::size_t kBestMessageBytes = std::size_t{1} << 20;
#else
constexpr std::size_t kBestMessageBytes = kShortMessageBytes;
#endif

std::size_t CeilDivide(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

// Slices spare a rank from sending a whole block to each of the others.
bool IsWorthSlicing(const ccl::Signature& signature, int ranks) {
  const ccl::CollectiveTraits& traits = signature.traits();
  if (signature.IsMessage() || traits.scatters || traits.gathers || ranks <= 2) return false;
  // With a root, they only spread its load, and take n times the messages.
  const bool is_rooted = traits.from_root || traits.to_root;
  return signature.block_bytes() > (is_rooted ? 16 : 2) * kShortMessageBytes / ranks;
}

std::size_t BytesPerPeer(const ccl::Signature& signature, int ranks) {
  return kBytesUnderWay / (signature.IsMessage() ? 2 : ranks);
}

// A block is cut evenly, and so is a piece into its slices, of at most `slice_bytes` each.
std::size_t PieceBytes(const ccl::Signature& signature, std::size_t slice_bytes,
                       std::size_t slices) {
  const std::size_t unit = ccl::Pieces::kAlignment * slices;
  const std::size_t most = slice_bytes / ccl::Pieces::kAlignment;
  const std::size_t units = std::max<std::size_t>(CeilDivide(signature.block_bytes(), unit), 1);
  return CeilDivide(units, CeilDivide(units, most)) * unit;
}

}  // namespace

Route::Route(const ccl::Signature& signature, int rank_count)
    : ranks(rank_count),
      is_rooted(signature.traits().from_root || signature.traits().to_root),
      is_sliced(IsWorthSlicing(signature, ranks)),
      message_bytes(
          std::clamp(BytesPerPeer(signature, ranks), kShortMessageBytes, kBestMessageBytes)),
      strands(std::clamp(static_cast<int>(BytesPerPeer(signature, ranks) / message_bytes), 1,
                         kMostStrands)),
      piece_bytes(PieceBytes(signature, std::min(message_bytes, BytesPerPeer(signature, ranks)),
                             is_sliced ? ranks : 1)) {}

bool Route::Relays(std::size_t size, bool dealt) const {
  const auto count = static_cast<std::size_t>(ranks);
  const std::size_t steps = std::bit_width(count - 1);
  if (count / 2 * size > kShortMessageBytes) return false;
  // Relays know of no root, so they carry what nobody needs.
  const std::size_t direct = (count - 1) * (kBytesPerMessage + (is_rooted ? 0 : size));
  const std::size_t carried = dealt ? steps * (count / 2) : count - 1;
  return steps * kBytesPerMessage + carried * size < direct;
}

}  // namespace infini::mpi
