#include "llm/weights/weight_store.h"

#include <algorithm>
#include <span>
#include <utility>

#include "llm/device/memory.h"
#include "llm/device/views.h"

namespace infini::llm {
namespace {

std::size_t AlignedSize(const Tensor& tensor) {
  return RoundUp(ByteCount(tensor), WeightStore::kAlignment);
}

using Pieces = std::span<const WeightStore::Piece>;

// Unset if they differ.
std::optional<DataType> CommonType(Pieces pieces) {
  const DataType first = pieces.front().stored->dtype();
  const auto is_alike = [first](const auto& piece) { return piece.stored->dtype() == first; };
  return std::ranges::all_of(pieces, is_alike) ? std::optional(first) : std::nullopt;
}

}  // namespace

Footprint& Footprint::operator+=(const Footprint& other) {
  bytes += other.bytes;
  bytes_per_token += other.bytes_per_token;
  matrix_bytes += other.matrix_bytes;
  matrix_elements += other.matrix_elements;
  return *this;
}

WeightStore::Piece WeightStore::PieceOf(const WeightSpec& weight, Range rows,
                                        std::optional<Range> columns) const {
  const StoredTensor& stored = stored_.at(weight.name);
  std::string_view rounding;
  if (formats_.weights != Quantization::kNone) {
    rounding = formats_.weights == Quantization::kInt8 ? "int8" : "int4";
  }
  for (const Rounding& own : stored.roundings) {
    if (Range{own.first, own.rows}.Contains(weight.first_row)) rounding = own.format;
  }
  return {&stored,
          weight.columns,
          {weight.first_row + rows.first, rows.count},
          columns.value_or(Range{0, weight.columns}),
          rounding};
}

DataType WeightStore::FloatTypeOf(const std::vector<Piece>& pieces) const {
  // Only f32 activations can meet weights of another type, which the device must have.
  const DataType stored = CommonType(pieces).value_or(formats_.activations);
  const bool as_stored =
      formats_.activations == DataType::kFloat32 && std::ranges::count(device_dtypes_, stored) != 0;
  return as_stored ? stored : formats_.activations;
}

void WeightStore::Plan(Tensor& tensor, const Tensor::Shape& shape, const std::vector<Piece>& pieces,
                       std::optional<DataType> dtype) {
  tensor = Tensor(nullptr, shape, dtype ? *dtype : FloatTypeOf(pieces), queue_.device());
  entries_.push_back({&tensor, InShards(pieces)});
}

void WeightStore::PlanAffine(Tensor& tensor, const WeightSpec& weight, float offset, float scale) {
  std::vector<Piece> pieces;
  if (!weight.name.empty()) pieces.push_back(PieceOf(weight, {0, weight.rows}));
  Plan(tensor, {weight.rows}, pieces, DataType::kFloat32);
  entries_.back().affine = {offset, scale};
}

void WeightStore::Plan(Matrix& matrix, std::size_t rows, MatrixSource source) {
  const std::size_t columns = source.columns.front().size();
  std::string format = std::move(source.stored_format);
  std::optional<DataType> dtype;
  if (format.empty()) {
    dtype = source.rounding ? CommonType(source.pieces).value_or(DataType::kFloat32)
                            : FloatTypeOf(source.pieces);
    format = source.rounding.value_or(rt::StringFromDataType(*dtype));
  }
  Tensor::Shape shape = ops::PackedShape(rows, columns, format, queue_.device());
  if (source.use.count) shape.insert(shape.begin(), *source.use.count);
  const Tensor packed(nullptr, shape, DataType::kUInt8, queue_.device());
  matrix = {rows, columns, format, formats_.mixed && !source.is_exact, packed};
  entries_.push_back({&matrix.packed, std::move(source.pieces), &matrix, dtype,
                      std::move(source.columns), source.use});
}

void WeightStore::PlanIndices(Tensor& tensor, std::size_t rows, std::vector<std::int32_t> indices) {
  Plan(tensor, {rows, indices.size() / rows}, {}, DataType::kInt32);
  entries_.back().indices = std::move(indices);
}

// A product takes two pieces of it, and the second is aligned.
void WeightStore::PlanWorkspace(std::size_t token_bytes) {
  constexpr std::size_t kUsualTokens = 512;
  constexpr std::size_t kUsualBytes = std::size_t{16} << 20;
  const std::size_t tokens = std::clamp<std::size_t>(kUsualBytes / token_bytes, 1, kUsualTokens);
  const std::size_t size = std::max(workspace_.numel(), tokens * token_bytes + kAlignment);
  workspace_ = Tensor(nullptr, {size}, DataType::kUInt8, queue_.device());
}

std::size_t WeightStore::TokensInWorkspace(std::size_t token_bytes) const {
  return (workspace_.numel() - kAlignment) / token_bytes;
}

Footprint WeightStore::Measure() const {
  Footprint footprint = {.bytes = AlignedSize(workspace_)};
  for (const Entry& entry : entries_) {
    const std::size_t bytes = AlignedSize(*entry.tensor);
    footprint.bytes += bytes;
    footprint.bytes_per_token +=
        static_cast<std::size_t>(entry.use.share_read * static_cast<double>(bytes));
    if (entry.matrix == nullptr) continue;
    footprint.matrix_bytes += ByteCount(entry.matrix->packed);
    footprint.matrix_elements +=
        entry.use.count.value_or(1) * entry.matrix->rows * entry.matrix->columns;
  }
  return footprint;
}

void WeightStore::Allocate() {
  const std::size_t size = Measure().bytes;
  try {
    memory_.Reserve(size);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kOutOfMemory || queue_.device().type() == kHost.type()) throw;
    throw DeviceMemoryShortage(size);
  }
  std::byte* next = memory_.data();
  for (const Entry& entry : entries_) {
    Tensor& tensor = *entry.tensor;
    tensor = Tensor(next, tensor.shape(), tensor.dtype(), tensor.device());
    next += AlignedSize(tensor);
  }
  workspace_ = Tensor(next, workspace_.shape(), workspace_.dtype(), workspace_.device());
}

void WeightStore::Load(std::size_t parts, std::size_t part) const {
  const Range range = Split(entries_.size(), parts, part);
  WeightReader reader(queue_);
  for (const Entry& entry : std::span(entries_).subspan(range.first, range.count)) {
    if (entry.matrix != nullptr) {
      const std::size_t count = entry.use.count.value_or(1);
      const std::size_t pieces = entry.pieces.size() / count;
      Matrix each = *entry.matrix;
      for (std::size_t i = 0; i < count; ++i) {
        if (entry.use.count) each.packed = entry.matrix->packed[static_cast<Tensor::Index>(i)];
        reader.Pack(std::span(entry.pieces).subspan(i * pieces, pieces), entry.columns[i],
                    entry.source_dtype, each);
      }
    } else if (!entry.indices.empty()) {
      queue_.Upload(entry.tensor->data(), entry.indices.data(), ByteCount(*entry.tensor));
    } else if (entry.affine) {
      reader.CopyAffine(entry.pieces, entry.affine->first, entry.affine->second, *entry.tensor);
    } else {
      reader.Copy(entry.pieces, *entry.tensor);
    }
  }
  queue_.Synchronize();
}

}  // namespace infini::llm
