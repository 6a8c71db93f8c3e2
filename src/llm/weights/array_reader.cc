#include "llm/weights/array_reader.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <system_error>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

using Coding = StoredArray::Coding;
using Offsets = std::vector<std::size_t>;

Offsets OffsetsOf(const StoredAxis& axis, const Picks& picks) {
  Offsets offsets(picks.size());
  for (std::size_t i = 0; i < offsets.size(); ++i) offsets[i] = axis.OffsetOf(picks[i]);
  return offsets;
}

// The lowest and the highest offset.
std::pair<std::size_t, std::size_t> BoundsOf(const StoredAxis& axis, const Picks& picks) {
  if (axis.IsEven() && picks.listed.empty()) {
    return {axis.OffsetOf(picks[0]), axis.OffsetOf(picks[picks.size() - 1])};
  }
  const auto [lowest, highest] = std::ranges::minmax(OffsetsOf(axis, picks));
  return {lowest, highest};
}

// Some columns at a time, since those of a transposed matrix each lie in a line of their own.
template <typename T, typename At>
void Gather(const Offsets& rows, const Offsets& columns, void* into, const At at) {
  constexpr std::size_t kWidth = 64;
  const std::size_t width = columns.size();
  for (std::size_t first = 0; first < width; first += kWidth) {
    const std::size_t count = std::min(kWidth, width - first);
    const std::size_t* offsets = columns.data() + first;
    T* to = static_cast<T*>(into) + first;
    for (const std::size_t row : rows) {
      for (std::size_t i = 0; i < count; ++i) to[i] = static_cast<T>(at(row + offsets[i]));
      to += width;
    }
  }
}

template <typename T>
T ElementAt(const std::byte* bytes, std::size_t index) {
  T value;
  std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
  return value;
}

void Decode(const StoredArray& array, const std::byte* bytes, const Offsets& rows,
            const Offsets& columns, void* to) {
  const auto byte = [bytes](std::size_t i) { return ElementAt<std::uint8_t>(bytes, i); };
  const int bias = array.bias;
  if (array.coding == Coding::kNibbles) {
    return Gather<std::uint8_t>(rows, columns, to, [=](std::size_t i) {
      return ((byte(i / 2) >> (i % 2 * 4)) + bias) & 15;
    });
  }
  if (array.coding == Coding::kExponents) {
    return Gather<float>(rows, columns, to,
                         [=](std::size_t i) { return std::ldexp(1.0F, byte(i) - 127); });
  }
  const std::size_t size = rt::ElementSize(array.dtype);
  if (size == 1) {
    return Gather<std::uint8_t>(rows, columns, to, [=](std::size_t i) { return byte(i) + bias; });
  }
  const auto copy = [&]<typename T>(T) {
    Gather<T>(rows, columns, to, [=](std::size_t i) { return ElementAt<T>(bytes, i); });
  };
  size == 2 ? copy(std::uint16_t{}) : copy(std::uint32_t{});
}

}  // namespace

Tensor ArrayReader::Read(const StoredArray& array, Range rows, Range all_rows,
                         const Picks& columns) {
  const std::size_t bits = array.coding == Coding::kNibbles     ? 4
                           : array.coding == Coding::kExponents ? 8
                                                                : 8 * rt::ElementSize(array.dtype);
  const auto across = BoundsOf(array.columns, columns);
  const auto bytes_of = [&](Range some) {
    const auto [lowest, highest] = BoundsOf(array.rows, {some});
    const std::size_t first = (lowest + across.first) * bits / 8;
    return Range{first, CeilDivide((highest + across.second + 1) * bits, 8) - first};
  };
  const Range needed = bytes_of(rows);
  const std::byte* bytes = Stage(array, needed, bytes_of(all_rows));
  const Tensor::Shape shape = {rows.count, columns.size()};
  if (array.coding == Coding::kPlain && array.bias == 0 && array.rows.IsEven() &&
      array.columns.IsEven() && columns.listed.empty() && array.data.empty()) {
    const auto stride = [](const StoredAxis& axis) {
      return static_cast<Tensor::Stride>(axis.stride);
    };
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): it is only read.
    return {const_cast<std::byte*>(bytes),
            shape,
            array.dtype,
            kHost,
            {stride(array.rows), stride(array.columns)}};
  }
  Offsets row_offsets = OffsetsOf(array.rows, {rows});
  // It may wrap around, and then does so again when a column's is added.
  for (std::size_t& offset : row_offsets) offset -= needed.first * 8 / bits;
  const Tensor gathered = gathered_.Hold(shape, array.dtype, kHost);
  Decode(array, bytes, row_offsets, OffsetsOf(array.columns, columns), gathered_.data());
  return gathered;
}

const std::byte* ArrayReader::Stage(const StoredArray& array, Range needed, Range wider) {
  if (!array.data.empty()) {
    return reinterpret_cast<const std::byte*>(array.data.data()) + needed.first;
  }
  const std::size_t first = array.offset + needed.first;
  const bool is_held =
      path_ == array.path && held_.Contains(first) && held_.Contains(first + needed.count - 1);
  if (!is_held) {
    // The rows of a transposed or reordered matrix all lie in much the same bytes.
    const Range read = 2 * needed.count > wider.count ? wider : needed;
    path_.clear();
    held_ = {array.offset + read.first, read.count};
    std::ifstream file(array.path, std::ios::binary);
    file.seekg(static_cast<std::streamoff>(held_.first));
    if (!file.read(reinterpret_cast<char*>(staged_.Reserve(read.count)),
                   static_cast<std::streamsize>(read.count))) {
      const std::string cause =
          file.eof() ? "it ends too early" : std::generic_category().message(errno);
      throw Error(Error::Kind::kRuntime, "cannot read " + array.path + ": " + cause);
    }
    path_ = array.path;
  }
  return staged_.data() + (first - held_.first);
}

}  // namespace infini::llm
