#include "llm/matrix.h"

#include "llm/views.h"

namespace infini::llm {

Matrix Matrix::FirstRows(std::size_t count) const {
  const std::size_t entries = format ? CeilDivide(count, PackedBlockRows(*format)) : count;
  return {count, columns, format, may_round, Narrow(data, 0, 0, entries)};
}

void Matrix::Multiply(const Queue& queue, const Tensor& input, const std::optional<Tensor>& bias,
                      const Tensor& out) const {
  if (!format) {
    queue.Run<ops::Linear>(input, data, bias, out);
    return;
  }
  queue.Timed("PackedLinear", [&, packed = *format] {
    PackedLinear(queue.handle(), input, data, packed, bias, may_round, out);
  });
}

void Matrix::Gather(const Queue& queue, const Tensor& indices, const Tensor& out) const {
  if (!format) {
    queue.Run<ops::Embedding>(indices, data, out);
    return;
  }
  queue.Timed("PackedEmbedding", [&, packed = *format] {
    PackedEmbedding(queue.handle(), indices, data, packed, out);
  });
}

}  // namespace infini::llm
