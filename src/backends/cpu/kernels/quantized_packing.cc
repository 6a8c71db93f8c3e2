// From blocks of a quantised weight to either layout, and from the CPU's back to floats.

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/kernels/quantized_block.h"
#include "backends/cpu/thread_pool.h"

namespace infini::cpu {
namespace {

using ops::detail::PlainRow;

template <int kBits>
void JoinCodes(const BitVec* quads, BitVec* words) {
  BitVec joined[kBits] = {};
  INFINI_UNROLL
  for (const Plane plane : {Plane::Low(kBits), Plane::High(kBits)}) {
    INFINI_UNROLL
    for (int quad = 0; quad < kQuads; ++quad) {
      if (plane.bits == 0) continue;
      joined[plane.WordOf(quad)] |= ((quads[quad] >> plane.first) & LowBitsOfBytes(plane.bits))
                                    << plane.ShiftOf(quad);
    }
  }
  std::copy_n(joined, kBits, words);
}

// The words of one group.
void JoinCodes(int bits, const BitVec* quads, BitVec* words) {
  constexpr void (*kByBits[])(const BitVec*, BitVec*) = {
      JoinCodes<2>, JoinCodes<3>, JoinCodes<4>, JoinCodes<5>, JoinCodes<6>, nullptr, JoinCodes<8>};
  kByBits[bits - 2](quads, words);
}

void StoreNumbers(const BitVec* numbers, Index count, int bits, char* to) {
  using Bytes = std::uint8_t __attribute__((vector_size(kLanes)));
  if (bits == 32) return StoreAs(to, *numbers);
  if (bits == 16) return StoreAs(to, Truncate(*numbers));
  BitVec waiting = {};
  for (int i = 0, held = 0; i < count; ++i) {
    waiting |= numbers[i] << held;
    held += bits;
    if (held < 8) continue;
    StoreAs(to, __builtin_convertvector(waiting, Bytes));
    to += kLanes;
    waiting >>= 8;
    held -= 8;
  }
}

// `width` is the block's columns, in whole groups.
void WriteToStrip(const LooseBlock& block, const StripLayout& layout, Index first_column,
                  Index width, char* strip) {
  const WeightFormat& format = layout.format();
  for (std::size_t term = 0; term < kTermCount; ++term) {
    const ops::detail::Shared& shared = format.terms[term];
    StoreNumbers(block.terms[term], static_cast<Index>(shared.Count(format.BlockColumns())),
                 shared.number.bits,
                 strip + layout.BlockStart(first_column) + layout.TermStart(term));
  }
  for (Index column = 0; column < width; column += kGroupSize) {
    BitVec words[8];
    JoinCodes(format.code.bits, block.quads + column / 4, words);
    char* group = strip + layout.GroupStart(first_column + column);
    for (int i = 0; i < format.code.bits; ++i) StoreAs(group + i * sizeof(BitVec), words[i]);
  }
}

// The rows start as zeros.
void WriteToRows(const LooseBlock& block, const WeightFormat& format, const PlainRow& layout,
                 Index first_column, Index width, Index rows, char* first_row) {
  const auto add = [&](BitVec values, std::size_t bit, std::size_t bits) {
    for (Index lane = 0; lane < rows; ++lane) {
      char* to = first_row + lane * layout.bytes() + bit / 8;
      const std::uint32_t value = values[lane] << bit % 8 | LoadAs<std::uint8_t>(to);
      std::memcpy(to, &value, (bits + 7) / 8);
    }
  };
  for (std::size_t term = 0; term < kTermCount; ++term) {
    const ops::detail::Shared& shared = format.terms[term];
    const std::size_t bits = PlainRow::BitsOf(shared.number);
    const std::size_t start =
        8 * layout.StartOf(static_cast<Term>(term)) + shared.Count(first_column) * bits;
    for (std::size_t i = 0; i < shared.Count(width); ++i) {
      add(block.terms[term][i], start + i * bits, bits);
    }
  }
  for (Index column = 0; column < width; column += kGroupSize) {
    BitVec words[8];
    JoinCodes(format.code.bits, block.quads + column / 4, words);
    for (Index i = 0; i < format.code.bits; ++i) {
      add(words[i], (first_column + column) * format.code.bits + 32 * i, 32);
    }
  }
}

float Fp8Value(std::uint8_t bits) {
  if ((bits & 0x7f) == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  const int exponent = bits >> 3 & 15;
  const auto steps = static_cast<float>((bits & 7) + (exponent > 0 ? 8 : 0));
  return std::ldexp(bits < 0x80 ? steps : -steps, std::max(exponent, 1) - 10);
}

float LevelOf(Number code, std::uint8_t bits) {
  if (code.IsTable()) return ops::detail::LevelsOf(code)[bits];
  if (code.kind == Number::Kind::kFloat) return Fp8Value(bits);
  return static_cast<float>(bits - code.zero);
}

}  // namespace

void PackQuantized(const ops::PackWeightArgs& args) {
  using ops::detail::Source;
  const ops::detail::NamedFormat& named = kWeightFormats[ops::detail::FormatNumber(args.format)];
  const WeightFormat& format = named.format;
  const BlockReader read = named.source == Source::kFloats ? QuantizeBlock
                           : args.scales                   ? ReadCodes
                                                           : GgufReaderOf(named.name);
  const StripLayout layout(format);
  const PlainRow plain(format, ops::detail::ColumnsToPack(args));
  const auto columns = static_cast<Index>(plain.columns());
  const bool is_plain = args.packed.size(1) == plain.bytes();
  const Index bytes = is_plain ? kLanes * Extent(args.packed, 1) : layout.Bytes(columns);
  ParallelFor(CeilDiv(Count(args.packed), bytes), 8 * bytes, [&](Index begin, Index end) {
    LooseBlock block = {};
    for (Index strip = begin; strip < end; ++strip) {
      char* to = Address(args.packed, strip * bytes);
      const Index rows = std::min(kLanes, Extent(args.weight, 0) - strip * kLanes);
      if (is_plain) std::memset(to, 0, rows * plain.bytes());
      for (Index first = 0; first < columns; first += layout.block_columns()) {
        const Index width = std::min(layout.block_columns(), columns - first);
        read(args, format, {strip * kLanes, first}, block);
        if (is_plain) {
          WriteToRows(block, format, plain, first, width, rows, to);
        } else {
          WriteToStrip(block, layout, first, width, to);
        }
      }
    }
  });
}

void UnpackQuantized(const Tensor& packed, const WeightFormat& format, Index row, Index groups,
                     float* to) {
  const StripLayout layout(format);
  const char* strip = Address(packed, row / kLanes * layout.Bytes(groups * kGroupSize));
  const Index lane = row % kLanes;
  const Index width = std::min<Index>(static_cast<Index>(format.terms[kScale].columns), kGroupSize);
  for (Index first = 0; first < groups * kGroupSize; first += width) {
    const char* block = strip + layout.BlockStart(first);
    const float scale = layout.Scales(block, first)[lane];
    // Adding -0 changes no bit.
    const float offset = layout.Has(kOffset) ? layout.Offsets(block, first)[lane] : -0.0F;
    const float zero = layout.Has(kZeroPoint) ? layout.Values(block, kZeroPoint, first)[lane] : 0;
    for (Index column = first; column < first + width; column += 4) {
      const int quad = static_cast<int>(column % kGroupSize / 4);
      const std::uint32_t codes = layout.Codes(strip + layout.GroupStart(column), quad)[lane];
      for (int i = 0; i < 4; ++i) {
        const float level = LevelOf(format.code, static_cast<std::uint8_t>(codes >> (8 * i)));
        to[column + i] = (level - zero) * scale + offset;
      }
    }
  }
}

}  // namespace infini::cpu
