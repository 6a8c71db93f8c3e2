#include "llm/weights/matrix.h"

#include "llm/device/views.h"

namespace infini::llm {

Matrix Matrix::FirstRows(std::size_t count) const {
  const std::size_t blocks = ops::PackedShape(count, columns, format, packed.device())[0];
  return {count, columns, format, may_round, Narrow(packed, 0, 0, blocks)};
}

void Matrix::Multiply(const Queue& queue, const Tensor& input, const Choices& choices,
                      const std::optional<Tensor>& bias, const Tensor& out) const {
  if (!choices.ids)
    return queue.Run<ops::PackedLinear>(input, packed, format, bias, may_round, out);
  queue.Run<ops::ExpertLinear>(input, packed, format, *choices.ids, bias, choices.weights,
                               may_round, out);
}

void Matrix::Gather(const Queue& queue, const Tensor& indices, const Tensor& out) const {
  queue.Run<ops::PackedEmbedding>(indices, packed, format, out);
}

}  // namespace infini::llm
