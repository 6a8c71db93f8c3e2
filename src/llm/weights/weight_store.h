#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "llm/device/device.h"
#include "llm/device/range.h"
#include "llm/weights/checkpoint.h"
#include "llm/weights/formats.h"
#include "llm/weights/matrix.h"
#include "llm/weights/reader.h"

namespace infini::llm {

struct Footprint {
  Footprint& operator+=(const Footprint& other);

  std::size_t bytes = 0;
  // What one decode step reads.
  std::size_t bytes_per_token = 0;
  // Of the projections, the embedding and the head.
  std::size_t matrix_bytes = 0;
  std::size_t matrix_elements = 0;
};

struct MatrixUse {
  // If set, it is a stack of that many matrices, each of equally many pieces.
  std::optional<std::size_t> count = std::nullopt;
  // What a decode step reads of it.
  double share_read = 1;
  // Of a stack, those that a token goes through.
  std::size_t chosen = 1;
};

struct MatrixSource {
  void Add(const WeightPiece& piece) {
    pieces.push_back(piece);
    columns.push_back({piece.columns});
  }

  std::vector<WeightPiece> pieces = {};
  // For each matrix of a stack.
  std::vector<Picks> columns = {};
  // What floats are quantised to, if anything.
  std::optional<std::string_view> rounding = std::nullopt;
  // Unless it is empty, the pieces keep their bits, in this format.
  std::string stored_format = {};
  // A product may not round its input.
  bool is_exact = false;
  MatrixUse use = {};
};

// The memory behind a rank's weights. It is one allocation, so that it can have huge pages, and
// is filled through a small buffer, so that no weight is ever in memory twice.
class WeightStore {
 public:
  using Piece = WeightPiece;

  static constexpr std::size_t kAlignment = 512;

  WeightStore(const Queue& queue, const Formats& formats, StoredTensors stored)
      : queue_(queue),
        stored_(std::move(stored)),
        formats_(formats),
        device_dtypes_(rt::GetCapabilities(queue.device()).dtypes) {}

  const Queue& queue() const { return queue_; }

  bool Has(const WeightSpec& weight) const { return stored_.contains(weight.name); }
  // Without `columns`, the rows are whole.
  Piece PieceOf(const WeightSpec& weight, Range rows, std::optional<Range> columns = {}) const;

  // `Allocate` will point `tensor` at the pieces, stacked, and followed by zeros if `shape` has
  // more rows than they do. Without a dtype, it gets one that operators take beside activations.
  void Plan(Tensor& tensor, const Tensor::Shape& shape, const std::vector<Piece>& pieces,
            std::optional<DataType> dtype = std::nullopt);
  // The same for the vector `offset + scale * weight`, in f32. A weight without a name is zeros.
  void PlanAffine(Tensor& tensor, const WeightSpec& weight, float offset, float scale);
  // The same for a matrix, and for one of int32.
  void Plan(Matrix& matrix, std::size_t rows, MatrixSource source);
  void PlanIndices(Tensor& tensor, std::size_t rows, std::vector<std::int32_t> indices);
  // Room for what a product needs besides its input and output. All products share it.
  void PlanWorkspace(std::size_t token_bytes);
  Footprint Measure() const;
  void Allocate();

  const Tensor& workspace() const { return workspace_; }
  std::size_t TokensInWorkspace(std::size_t token_bytes) const;

  // Reads one of several parts of what was planned.
  void Load(std::size_t parts, std::size_t part) const;

 private:
  struct Entry {
    Tensor* tensor;
    std::vector<Piece> pieces;
    // Set if the tensor is its packed blocks.
    const Matrix* matrix = nullptr;
    // What the matrix's rows are packed from, unless they keep their bits.
    std::optional<DataType> source_dtype = std::nullopt;
    std::vector<Picks> columns = {};
    MatrixUse use = {};
    // An offset and a scale.
    std::optional<std::pair<float, float>> affine = std::nullopt;
    std::vector<std::int32_t> indices = {};
  };

  DataType FloatTypeOf(const std::vector<Piece>& pieces) const;

  const Queue& queue_;
  StoredTensors stored_;
  Formats formats_;
  std::vector<DataType> device_dtypes_;
  std::vector<Entry> entries_;
  Tensor workspace_{nullptr, {0}, DataType::kUInt8, queue_.device()};
  Buffer memory_;
};

}  // namespace infini::llm
