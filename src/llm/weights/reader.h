// From a checkpoint's files to a device, through small buffers.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>

#include "llm/device/device.h"
#include "llm/weights/array_reader.h"
#include "llm/weights/matrix.h"
#include "llm/weights/piece.h"

namespace infini::llm {

// Each call stacks the pieces, and follows them with zeros if `to` has more rows.
class WeightReader {
 public:
  using Pieces = std::span<const WeightPiece>;

  explicit WeightReader(const Queue& queue) : queue_(queue) {}

  void Copy(Pieces pieces, const Tensor& to);
  // Writes `offset + scale * value` into an f32 vector.
  void CopyAffine(Pieces pieces, float offset, float scale, const Tensor& to);
  // The rows are packed from `dtype`, or without one, from the bits that they have.
  void Pack(Pieces pieces, const Picks& columns, std::optional<DataType> dtype, const Matrix& to);

 private:
  // What `pack_weight` takes: floats, blocks, or codes with scales and perhaps zero points.
  using Fields = std::vector<Tensor>;
  using Use = std::function<void(const Fields& rows)>;

  // Writes rows of host memory densely, and returns their size.
  std::size_t Upload(Tensor rows, DataType dtype, void* to);
  // These give `use` the piece in host memory, some rows at a time.
  void ReadFloats(const WeightPiece& piece, const Picks& columns, const Use& use);
  void ReadFields(const StoredTensor& stored, Range rows, const Picks& columns,
                  std::size_t group_size, const Use& use);
  void ReadDequantized(const WeightPiece& piece, Range columns, const Use& use);

  const Queue& queue_;
  std::array<ArrayReader, 3> arrays_;
  Buffer converted_{Buffer::Place::kPinned};
  std::array<Buffer, 3> batch_;
};

}  // namespace infini::llm
