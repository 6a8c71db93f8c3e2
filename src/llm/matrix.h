// A matrix of weights, as floats or quantised.
#pragma once

#include <cstddef>
#include <optional>

#include "llm/device.h"

namespace infini::llm {

struct Matrix {
  // All but the rows from `count` on.
  Matrix FirstRows(std::size_t count) const;

  // `out = input @ matrix.T + bias`.
  void Multiply(const Queue& queue, const Tensor& input, const std::optional<Tensor>& bias,
                const Tensor& out) const;

  // Copies rows out. Only a quantised matrix can give them another dtype.
  void Gather(const Queue& queue, const Tensor& indices, const Tensor& out) const;

  bool quantized() const { return bits != 0; }

  std::size_t rows = 0;
  std::size_t columns = 0;
  // Of a quantised weight; 0 for floats.
  int bits = 0;
  // `[rows, columns]`, or the packed blocks.
  Tensor data;
};

}  // namespace infini::llm
