#include "llm/matrix.h"

#include "llm/views.h"
#include "ops/quantized.h"

namespace infini::llm {

Matrix Matrix::FirstRows(std::size_t count) const {
  const std::size_t entries =
      quantized() ? CeilDivide(count, ops::detail::kQuantizedBlockRows) : count;
  return {count, columns, bits, Narrow(data, 0, 0, entries)};
}

void Matrix::Multiply(const Queue& queue, const Tensor& input, const std::optional<Tensor>& bias,
                      const Tensor& out) const {
  if (!quantized()) {
    queue.Run<ops::Linear>(input, data, bias, out);
    return;
  }
  queue.Timed("QuantizedLinear",
              [&] { ops::detail::QuantizedLinear(queue.handle(), input, data, bits, bias, out); });
}

void Matrix::Gather(const Queue& queue, const Tensor& indices, const Tensor& out) const {
  if (!quantized()) {
    queue.Run<ops::Embedding>(indices, data, out);
    return;
  }
  queue.Timed("QuantizedEmbedding",
              [&] { ops::detail::QuantizedEmbedding(queue.handle(), indices, data, bits, out); });
}

}  // namespace infini::llm
