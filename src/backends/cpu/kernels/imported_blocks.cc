// Reads weights that are quantised already. Only bits are moved.

#include <algorithm>
#include <map>

#include "backends/cpu/kernels/quantized_block.h"

namespace infini::cpu {
namespace {

using ops::PackWeightArgs;

// Some bytes of each of a strip's rows.
class RowBytes {
 public:
  RowBytes(const Tensor& matrix, Index first_row, Index first_byte)
      : rows_(std::clamp<Index>(Extent(matrix, 0) - first_row, 0, kLanes)),
        count_(Extent(matrix, 1) - first_byte),
        row_stride_(matrix.stride(0)),
        stride_(matrix.stride(1)),
        data_(rows_ > 0 ? Address(matrix, first_row * row_stride_ + first_byte * stride_)
                        : nullptr) {}

  // A little-endian number of that many bytes.
  template <int kSize>
  BitVec At(Index offset) const {
    BitVec value;
    Read<kSize>(offset, 1, &value);
    return value;
  }

  // `count` of them, one after the other.
  template <int kSize = 4>
  void Read(Index offset, Index count, BitVec* to) const {
    if (rows_ < kLanes) std::fill_n(to, count, BitVec{});
    const bool is_dense = stride_ == 1 && offset + count * kSize <= count_;
    for (Index lane = 0; lane < rows_; ++lane) {
      const char* from = data_ + lane * row_stride_;
      for (Index i = 0, at = offset; i < count; ++i, at += kSize) {
        std::uint32_t value = 0;
        if (is_dense) std::memcpy(&value, from + at, kSize);
        for (Index byte = 0; !is_dense && byte < kSize && at + byte < count_; ++byte) {
          value |= std::uint32_t{LoadAs<std::uint8_t>(from + (at + byte) * stride_)} << (8 * byte);
        }
        StoreAs(reinterpret_cast<char*>(to + i) + 4 * lane, value);
      }
    }
  }

 private:
  Index rows_;
  Index count_;
  Index row_stride_;
  Index stride_;
  const char* data_;
};

BitVec Field(BitVec word, int shift, int bits) { return (word >> shift) & LowBitsOfBytes(bits); }

// Each group has 16 bytes: its first half in their low nibbles, and the second in the high ones.
void ReadNibbles(const RowBytes& block, Index offset, int groups, LooseBlock& to) {
  BitVec words[32];
  block.Read(offset, Index{4} * groups, words);
  for (int quad = 0; quad < groups * kQuads; ++quad) {
    to.quads[quad] = Field(words[quad / 8 * 4 + quad % 4], quad / 4 % 2 * 4, 4);
  }
}

// A run of `kBits` bits of each code, from `lowest` up. Each `kRun` bytes hold runs of that many
// columns, the first in their low bits.
template <int kBits, int kRun = 32>
void ReadPlane(const RowBytes& block, Index offset, int lowest, LooseBlock& to) {
  constexpr int kWords = kRun / 4;
  constexpr int kRuns = 8 / kBits;
  BitVec words[8 * kBits];
  block.Read(offset, Index{8} * kBits, words);
  for (int quad = 0; quad < kWidestBlock / 4; ++quad) {
    const BitVec word = words[quad / (kRuns * kWords) * kWords + quad % kWords];
    const BitVec part = Field(word, quad / kWords % kRuns * kBits, kBits) << lowest;
    to.quads[quad] = lowest == 0 ? part : to.quads[quad] | part;
  }
}

template <bool kHasOffset, bool kHasFifthBits>
void ReadSmall(const RowBytes& block, LooseBlock& to) {
  constexpr Index kTerms = kHasOffset ? 4 : 2;
  to.terms[kScale][0] = block.At<2>(0);
  if (kHasOffset) to.terms[kOffset][0] = block.At<2>(2);
  ReadNibbles(block, kTerms + (kHasFifthBits ? 4 : 0), 1, to);
  if (!kHasFifthBits) return;
  const BitVec fifths = block.At<4>(kTerms);
  for (int quad = 0; quad < kQuads; ++quad) {
    // The product copies each of four bits to the start of a byte.
    to.quads[quad] |= Field(((fifths >> (4 * quad)) & 15U) * 0x00204081U, 0, 1) << 4;
  }
}

void ReadQ8(const RowBytes& block, LooseBlock& to) {
  to.terms[kScale][0] = block.At<2>(0);
  block.Read(2, kQuads, to.quads);
  for (int quad = 0; quad < kQuads; ++quad) to.quads[quad] ^= 0x80808080U;
}

void ReadMxfp4(const RowBytes& block, LooseBlock& to) {
  to.terms[kScale][0] = block.At<1>(0);
  ReadNibbles(block, 1, 1, to);
}

void ReadQ2K(const RowBytes& block, LooseBlock& to) {
  block.Read<1>(0, 16, to.terms[kScale]);
  for (int j = 0; j < 16; ++j) {
    to.terms[kOffset][j] = to.terms[kScale][j] >> 4;
    to.terms[kScale][j] &= 15U;
  }
  ReadPlane<2>(block, 16, 0, to);
  to.terms[kOuterScale][0] = block.At<2>(80);
  to.terms[kOuterOffset][0] = block.At<2>(82);
}

void ReadQ3K(const RowBytes& block, LooseBlock& to) {
  ReadPlane<2>(block, 32, 0, to);
  ReadPlane<1>(block, 0, 2, to);
  BitVec bytes[12];
  block.Read<1>(96, 12, bytes);
  for (int j = 0; j < 16; ++j) {
    to.terms[kScale][j] = Field(bytes[j % 8], j / 8 * 4, 4) | Field(bytes[8 + j % 4], j / 4 * 2, 2)
                                                                  << 4;
  }
  to.terms[kOuterScale][0] = block.At<2>(108);
}

template <bool kHasFifthBits>
void ReadQ4K(const RowBytes& block, LooseBlock& to) {
  to.terms[kOuterScale][0] = block.At<2>(0);
  to.terms[kOuterOffset][0] = block.At<2>(2);
  BitVec bytes[12];
  block.Read<1>(4, 12, bytes);
  for (int j = 0; j < 4; ++j) {
    to.terms[kScale][j] = bytes[j] & 63U;
    to.terms[kOffset][j] = bytes[4 + j] & 63U;
    to.terms[kScale][4 + j] = (bytes[8 + j] & 15U) | bytes[j] >> 6 << 4;
    to.terms[kOffset][4 + j] = bytes[8 + j] >> 4 | bytes[4 + j] >> 6 << 4;
  }
  ReadPlane<4>(block, kHasFifthBits ? 48 : 16, 0, to);
  if (kHasFifthBits) ReadPlane<1>(block, 16, 4, to);
}

void ReadQ6K(const RowBytes& block, LooseBlock& to) {
  ReadPlane<4, 64>(block, 0, 0, to);
  ReadPlane<2>(block, 128, 4, to);
  block.Read<1>(192, 16, to.terms[kScale]);
  to.terms[kOuterScale][0] = block.At<2>(208);
}

void ReadIq4Xs(const RowBytes& block, LooseBlock& to) {
  to.terms[kOuterScale][0] = block.At<2>(0);
  const BitVec high = block.At<2>(2);
  const BitVec low = block.At<4>(4);
  for (int j = 0; j < 8; ++j) {
    to.terms[kScale][j] = ((low >> (4 * j)) & 15U) | ((high >> (2 * j)) & 3U) << 4;
  }
  ReadNibbles(block, 8, 8, to);
}

template <void (*kRead)(const RowBytes&, LooseBlock&)>
void ReadGguf(const PackWeightArgs& args, const WeightFormat& format, BlockPlace place,
              LooseBlock& to) {
  const auto skipped = ops::detail::DenseRowBytes(format, place.first_column);
  kRead({args.weight, place.first_row, static_cast<Index>(skipped)}, to);
}

}  // namespace

BlockReader GgufReaderOf(std::string_view format) {
  static const std::map<std::string_view, BlockReader> kReaders = {
      {"q4_0", ReadGguf<ReadSmall<false, false>>},
      {"q4_1", ReadGguf<ReadSmall<true, false>>},
      {"q5_0", ReadGguf<ReadSmall<false, true>>},
      {"q5_1", ReadGguf<ReadSmall<true, true>>},
      {"q8_0", ReadGguf<ReadQ8>},
      {"q2_k", ReadGguf<ReadQ2K>},
      {"q3_k", ReadGguf<ReadQ3K>},
      {"q4_k", ReadGguf<ReadQ4K<false>>},
      {"q5_k", ReadGguf<ReadQ4K<true>>},
      {"q6_k", ReadGguf<ReadQ6K>},
      {"iq4_nl", ReadGguf<ReadSmall<false, false>>},
      {"iq4_xs", ReadGguf<ReadIq4Xs>},
      {"mxfp4", ReadGguf<ReadMxfp4>}};
  return kReaders.at(format);
}

void ReadCodes(const PackWeightArgs& args, const WeightFormat& format, BlockPlace place,
               LooseBlock& to) {
  const auto width = static_cast<Index>(format.BlockColumns());
  const Index group = place.first_column / width;
  RowBytes(args.weight, place.first_row, place.first_column).Read(0, width / 4, to.quads);
  float scales[kLanes] = {};
  if (const Index rows = std::min(kLanes, Extent(args.weight, 0) - place.first_row); rows > 0) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): codes come with scales.
    const Tensor& all = *args.scales;
    Widen(Address(all, place.first_row * all.stride(0) + group * all.stride(1)), all.dtype(),
          all.stride(0), rows, scales);
  }
  to.terms[kScale][0] = BitsOf(Load(scales), format.terms[kScale].number);
  to.terms[kZeroPoint][0] = args.zero_points
                                ? RowBytes(*args.zero_points, place.first_row, group).At<1>(0)
                                : BitVec{} + (1U << (format.code.bits - 1));
}

}  // namespace infini::cpu
