// A matrix of weights, packed for its device.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "llm/device/device.h"

namespace infini::llm {

// For a stack of matrices, as `expert_linear` takes them.
struct Choices {
  std::optional<Tensor> ids = std::nullopt;
  std::optional<Tensor> weights = std::nullopt;
};

struct Matrix {
  // All but the rows from `count` on.
  Matrix FirstRows(std::size_t count) const;

  // `out = input @ matrix.T + bias`.
  void Multiply(const Queue& queue, const Tensor& input, const Choices& choices,
                const std::optional<Tensor>& bias, const Tensor& out) const;

  // Copies rows out, in the dtype of `out`.
  void Gather(const Queue& queue, const Tensor& indices, const Tensor& out) const;

  std::size_t rows = 0;
  std::size_t columns = 0;
  // As `pack_weight` names it.
  std::string format;
  // Whether a product may round its input to the weights' dtype.
  bool may_round = false;
  // With a first axis more, if it is a stack of matrices.
  Tensor packed = {};
};

}  // namespace infini::llm
