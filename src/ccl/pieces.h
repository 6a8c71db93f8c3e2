#pragma once

#include <algorithm>
#include <cstddef>

#include "ccl/call.h"

namespace infini::ccl {

// Walks through a call, taking the same bytes of every block at a time. A piece's output so
// overwrites only its own input, in each of the in-place forms.
class Pieces {
 public:
  Pieces(const Signature& signature, std::size_t most_bytes)
      : block_bytes_(signature.block_bytes()), most_bytes_(most_bytes / kAlignment * kAlignment) {}

  std::size_t size() const { return std::min(most_bytes_, block_bytes_ - offset_); }

  // Where the piece of that block starts in a caller's buffer.
  std::size_t OffsetIn(std::size_t block) const { return block * block_bytes_ + offset_; }

  // The last piece is short, if need be empty, so ranks that disagree on a count do so on a piece.
  bool Next() {
    if (size() < most_bytes_) return false;
    offset_ += most_bytes_;
    return true;
  }

  static constexpr std::size_t kAlignment = 64;

 private:
  std::size_t block_bytes_;
  std::size_t most_bytes_;
  std::size_t offset_ = 0;
};

struct Slice {
  std::size_t offset;
  std::size_t size;
};

// A rank's share of `size` bytes. Shares are aligned as pieces are; late ones are short or empty.
inline Slice SliceOf(std::size_t size, int rank, int ranks) {
  const std::size_t unit = Pieces::kAlignment * ranks;
  const std::size_t most = (size + unit - 1) / unit * Pieces::kAlignment;
  const std::size_t offset = std::min(size, rank * most);
  return {offset, std::min(most, size - offset)};
}

}  // namespace infini::ccl
