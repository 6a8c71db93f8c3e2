// The two layouts of a packed weight, for checks and kernels alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "infini/ops/types.h"
#include "ops/plain_row.h"
#include "ops/weight_format.h"
#include "runtime/fail.h"

namespace infini::ops::detail {

// In `kWeightFormats`.
inline std::size_t FormatNumber(std::string_view name) {
  for (std::size_t number = 0; number < kWeightFormats.size(); ++number) {
    if (kWeightFormats[number].name == name) return number;
  }
  std::vector<std::string_view> names;
  names.reserve(kWeightFormats.size());
  for (const NamedFormat& named : kWeightFormats) names.push_back(named.name);
  FailValue("format must be '", Join(names, "' or '"), "', but is '", name, "'");
}

inline const WeightFormat& WeightFormatNamed(std::string_view name) {
  return kWeightFormats[FormatNumber(name)].format;
}

// What a term's numbers take in one row of a whole block.
constexpr std::size_t TermBytes(const WeightFormat& format, std::size_t term) {
  const Shared& shared = format.terms[term];
  return shared.Count(format.BlockColumns()) * shared.number.bits / 8;
}

// Of a row without padding, as in GGUF. `columns` is whole groups.
constexpr std::size_t DenseRowBytes(const WeightFormat& format, std::size_t columns) {
  const std::size_t blocks = (columns + format.BlockColumns() - 1) / format.BlockColumns();
  std::size_t bytes = columns * format.code.bits / 8;
  for (std::size_t term = 0; term < kTermCount; ++term) bytes += blocks * TermBytes(format, term);
  return bytes;
}

// A packed weight is `[blocks, bytes]`. Zeros fill the last block.
struct PackedLayout {
  // The CPU's own. The order within a block depends on the instruction set.
  static constexpr PackedLayout Blocked(const WeightFormat& format) {
    return {format.HasIntegerCodes() ? std::size_t{16} : 32, &format};
  }

  // Every other device's: a row in each block, which for floats is the matrix itself.
  static constexpr PackedLayout Plain(const WeightFormat& format) { return {1, &format}; }

  constexpr std::size_t Blocks(std::size_t rows) const {
    return rows / block_rows + (rows % block_rows != 0 ? 1 : 0);
  }

  // Of each block, in bytes.
  constexpr std::size_t Alignment() const {
    return block_rows == 1 && format->code.bits == 16 ? 2 : 4;
  }

  // `SIZE_MAX` if no memory could hold a block.
  constexpr std::size_t BlockBytes(std::size_t columns) const {
    constexpr std::size_t kMostColumns = std::size_t{1} << 52;
    if (columns > kMostColumns) return SIZE_MAX;
    const PlainRow row(*format, columns);
    if (block_rows > 1) return block_rows * DenseRowBytes(*format, row.columns());
    return format->IsQuantized() ? row.bytes() : columns * format->code.bits / 8;
  }

  // The layouts differ in this for any weight that has a column.
  bool Fits(const Tensor& packed, std::size_t columns) const {
    return packed.size(-1) == BlockBytes(columns);
  }

  std::size_t block_rows;
  const WeightFormat* format;
};

// The columns of the weight that the arguments of `pack_weight` describe.
template <typename PackWeightArgs>
std::size_t ColumnsToPack(const PackWeightArgs& args) {
  const NamedFormat& named = kWeightFormats[FormatNumber(args.format)];
  if (named.source != Source::kGgufBlocks || args.scales) return args.weight.size(1);
  if (args.columns) return static_cast<std::size_t>(*args.columns);
  const std::size_t block = named.format.BlockColumns();
  return args.weight.size(1) / DenseRowBytes(named.format, block) * block;
}

}  // namespace infini::ops::detail
