#include "llm/weights/reader.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "llm/device/views.h"

namespace infini::llm {
namespace {

// Small enough to stay in the cache between the read and the copy.
constexpr std::size_t kStagingSize = std::size_t{1} << 20;

// The first column of each group.
Picks StartsOfGroups(const Picks& columns, std::size_t size) {
  Picks starts;
  for (std::size_t i = 0; i < columns.size(); i += size) {
    starts.listed.push_back(static_cast<std::int32_t>(columns[i]));
  }
  return starts;
}

Picks BytesOfBlocks(const StoredTensor& stored, const Picks& columns) {
  const std::size_t size = stored.block_bytes;
  const std::size_t count = CeilDivide(columns.size(), stored.block_columns);
  if (columns.listed.empty()) return {Range{columns[0] / stored.block_columns, count} * size};
  Picks bytes;
  for (std::size_t i = 0; i < count * size; ++i) {
    const std::size_t block = columns[i / size * stored.block_columns] / stored.block_columns;
    bytes.listed.push_back(static_cast<std::int32_t>(block * size + i % size));
  }
  return bytes;
}

// `run` takes the arguments of `pack_weight`.
template <typename Run>
void PackFields(const std::vector<Tensor>& fields, const Matrix& to, const Tensor& blocks,
                const Run& run) {
  if (fields.size() > 1) {
    const auto zero_points = fields.size() > 2 ? std::optional(fields[2]) : std::nullopt;
    run(fields[0], fields[1], zero_points, to.format, blocks);
  } else if (fields[0].dtype() == DataType::kUInt8) {
    run(fields[0], to.format, static_cast<std::int64_t>(to.columns), blocks);
  } else {
    run(fields[0], to.format, blocks);
  }
}

}  // namespace

void WeightReader::Copy(Pieces pieces, const Tensor& to) {
  auto* next = static_cast<std::byte*>(to.data());
  const std::byte* end = next + ByteCount(to);
  for (const WeightPiece& piece : pieces) {
    ReadFloats(piece, {piece.columns},
               [&](const Fields& rows) { next += Upload(rows[0], to.dtype(), next); });
  }
  if (next != end) queue_.Zero(next, end - next);
}

void WeightReader::CopyAffine(Pieces pieces, float offset, float scale, const Tensor& to) {
  std::vector<float> values(to.numel());
  float* next = values.data();
  for (const WeightPiece& piece : pieces) {
    ReadFloats(piece, {piece.columns}, [&](const Fields& rows) {
      ops::Cast::Call(rows[0], Tensor(next, rows[0].shape(), DataType::kFloat32, kHost));
      next += rows[0].numel();
    });
  }
  for (float& value : values) value = offset + scale * value;
  Upload(Tensor(values.data(), to.shape(), DataType::kFloat32, kHost), to.dtype(), to.data());
}

// Blocks may straddle the pieces, so rows are collected until some blocks are whole.
void WeightReader::Pack(Pieces pieces, const Picks& columns, std::optional<DataType> dtype,
                        const Matrix& to) {
  const std::size_t block = ops::PackedBlockRows(to.format, queue_.device());
  // Other work than a copy takes long enough to share among threads, which needs several blocks.
  const bool copies = dtype && to.format == rt::StringFromDataType(*dtype);
  const std::size_t height =
      RoundUp(CeilDivide(kStagingSize / (copies ? 4 : 1), to.columns), block);
  std::size_t stored_rows = 0;
  for (const WeightPiece& piece : pieces) stored_rows += piece.rows.count;
  Fields batch;
  std::size_t done = 0;
  const auto append = [&](const Fields& rows) {
    for (std::size_t i = batch.size(); i < rows.size(); ++i) {
      const bool is_integer = rows[i].dtype() == DataType::kUInt8;
      batch.push_back(batch_.at(i).Hold(
          {height, rows[i].size(1)},
          is_integer ? DataType::kUInt8 : dtype.value_or(DataType::kFloat32), queue_.device()));
    }
    for (std::size_t first = 0; first < rows[0].size(0);) {
      const std::size_t count = std::min(rows[0].size(0) - first, height - done % height);
      Fields held;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        Upload(Narrow(rows[i], 0, first, count), batch[i].dtype(),
               Narrow(batch[i], 0, done % height, count).data());
        held.push_back(Narrow(batch[i], 0, 0, done % height + count));
      }
      const std::size_t start = done - done % height;
      first += count;
      done += count;
      if (done % height != 0 && done != stored_rows) continue;
      PackFields(held, to, Narrow(to.packed, 0, start / block, CeilDivide(done - start, block)),
                 [&](const auto&... arguments) { queue_.Run<ops::PackWeight>(arguments...); });
    }
  };
  for (const WeightPiece& piece : pieces) {
    if (dtype) {
      ReadFloats(piece, columns, append);
    } else {
      const bool is_fine = to.format != piece.stored->format;
      ReadFields(*piece.stored, piece.rows, columns,
                 is_fine ? kGroupSize : piece.stored->block_columns, append);
    }
  }
  // Zeros stand for zeros in every format.
  const std::size_t written = CeilDivide(done, block);
  if (const std::size_t left = to.packed.size(0) - written; left > 0) {
    const Tensor rest = Narrow(to.packed, 0, written, left);
    queue_.Zero(rest.data(), ByteCount(rest));
  }
  // The next matrix may move the batch.
  queue_.Synchronize();
}

std::size_t WeightReader::Upload(Tensor rows, DataType dtype, void* to) {
  if (!rows.IsContiguous() || rows.dtype() != dtype) {
    const Tensor dense = converted_.Hold(rows.shape(), dtype, kHost);
    ops::Copy::Call(rows, false, dense);
    rows = dense;
  }
  queue_.Upload(to, rows.data(), ByteCount(rows));
  queue_.Synchronize();
  return ByteCount(rows);
}

void WeightReader::ReadFloats(const WeightPiece& piece, const Picks& columns, const Use& use) {
  const StoredTensor& stored = *piece.stored;
  if (stored.IsQuantized()) return ReadDequantized(piece, columns.run, use);
  if (!stored.is_transposed) return ReadFields(stored, piece.rows, columns, 0, use);
  StoredTensor swapped = {.values = stored.values};
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only shards and tied heads have none.
  std::swap(swapped.values->rows, swapped.values->columns);
  ReadFields(swapped, piece.rows, columns, 0, use);
}

void WeightReader::ReadFields(const StoredTensor& stored, Range rows, const Picks& columns,
                              std::size_t group_size, const Use& use) {
  const Picks values = stored.block_bytes > 0 ? BytesOfBlocks(stored, columns) : columns;
  const Picks groups = stored.scales ? StartsOfGroups(columns, group_size) : Picks();
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only shards and tied heads have none.
  const StoredArray& array = *stored.values;
  const std::size_t width = std::max(values.size(), array.rows.stride);
  const std::size_t batch = CeilDivide(kStagingSize, width * rt::ElementSize(array.dtype));
  for (std::size_t done = 0; done < rows.count; done += batch) {
    const Range some = {rows.first + done, std::min(batch, rows.count - done)};
    Fields fields = {arrays_[0].Read(array, some, rows, values)};
    if (stored.scales) fields.push_back(arrays_[1].Read(*stored.scales, some, rows, groups));
    if (stored.zero_points) {
      fields.push_back(arrays_[2].Read(*stored.zero_points, some, rows, groups));
    }
    use(fields);
  }
}

// For the few small matrices that must be floats.
void WeightReader::ReadDequantized(const WeightPiece& piece, Range columns, const Use& use) {
  const StoredTensor& stored = *piece.stored;
  const bool turns = stored.is_transposed;
  const Range down = turns ? columns : piece.rows;
  const Range across = turns ? piece.rows : columns;
  const Matrix whole = {.columns = turns ? stored.rows : piece.stored_columns,
                        .format = stored.format};
  const StoredAxis places = {.order = stored.column_places};
  std::vector<float> values;
  ReadFields(stored, down, {{0, whole.columns}}, stored.block_columns, [&](const Fields& fields) {
    const std::size_t count = fields[0].size(0);
    const Tensor::Shape shape = ops::PackedShape(count, whole.columns, whole.format, kHost);
    std::vector<std::uint8_t> bytes(shape[0] * shape[1]);
    const Tensor packed(bytes.data(), shape, DataType::kUInt8, kHost);
    PackFields(fields, whole, packed,
               [](const auto&... arguments) { ops::PackWeight::Call(arguments...); });
    std::vector<float> row(whole.columns);
    for (std::int64_t i = 0; std::cmp_less(i, count); ++i) {
      ops::PackedEmbedding::Call(Tensor(&i, {1}, DataType::kInt64, kHost), packed, whole.format,
                                 Tensor(row.data(), {1, row.size()}, DataType::kFloat32, kHost));
      for (std::size_t k = 0; k < across.count; ++k) {
        values.push_back(row[places.OffsetOf(across.first + k)]);
      }
    }
  });
  const auto stride = static_cast<Tensor::Stride>(across.count);
  use({Tensor(values.data(), {piece.rows.count, columns.count}, DataType::kFloat32, kHost,
              {turns ? 1 : stride, turns ? stride : 1})});
}

}  // namespace infini::llm
