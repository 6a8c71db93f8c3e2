// A matrix of weights: packed on the CPU, and as it is elsewhere.
#pragma once

#include <cstddef>
#include <optional>

#include "llm/device.h"
#include "ops/packed.h"

namespace infini::llm {

using ops::detail::WeightFormat;

struct Matrix {
  // All but the rows from `count` on.
  Matrix FirstRows(std::size_t count) const;

  // `out = input @ matrix.T + bias`.
  void Multiply(const Queue& queue, const Tensor& input, const std::optional<Tensor>& bias,
                const Tensor& out) const;

  // Copies rows out. Only a packed matrix can give them another dtype.
  void Gather(const Queue& queue, const Tensor& indices, const Tensor& out) const;

  std::size_t rows = 0;
  std::size_t columns = 0;
  // Set if it is packed.
  std::optional<WeightFormat> format;
  // Whether a product may round its input to the weights' dtype.
  bool may_round = false;
  // `[rows, columns]`, or the packed blocks.
  Tensor data;
};

}  // namespace infini::llm
