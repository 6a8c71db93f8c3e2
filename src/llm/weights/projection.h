// What a rank holds of some stored matrices with the same input, as one.
#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <vector>

#include "llm/weights/weight_store.h"

namespace infini::llm {

struct Holding {
  // Neither weights nor inputs are rounded, so whatever is stored becomes floats.
  bool is_exact = false;
  // Its rows are looked up.
  bool is_table = false;
  MatrixUse use = {};
};

// The store points into it, so it stays where it is.
class Projection {
 public:
  // The pieces are stacked, and followed by zeros up to `rows`.
  Projection(WeightStore& store, std::size_t rows, const std::vector<WeightPiece>& pieces,
             const Holding& holding);
  // The first rows of a table, with the adapters of `pieces` in place of the table's own.
  Projection(WeightStore& store, std::size_t rows, const Projection& table,
             const std::vector<WeightPiece>& pieces);
  Projection(const Projection&) = delete;
  Projection& operator=(const Projection&) = delete;
  ~Projection() = default;

  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }

  // `out = input @ matrix.T + bias`.
  void Multiply(const Tensor& input, const std::optional<Tensor>& bias, const Tensor& out) const {
    Run(input, {}, bias, out);
  }
  // For a stack, as the operator `expert_linear`.
  void Run(const Tensor& input, const Choices& choices, const std::optional<Tensor>& bias,
           const Tensor& out) const;
  // Copies rows out, in the dtype of `out`.
  void Gather(const Tensor& indices, const Tensor& out) const;

 private:
  // For each matrix of a stack, its pieces.
  using Members = std::vector<std::vector<WeightPiece>>;

  // A run of rows that agree in their format and the order of their columns.
  struct Segment {
    Range rows;
    Matrix matrix = {};
    // As `select_columns` takes them, unless the input is taken as it is.
    std::optional<Tensor> sources = std::nullopt;
  };

  struct Adapter {
    Range rows;
    double scale;
    Matrix down = {};
    Matrix up = {};
  };

  void PlanSegments(WeightStore& store, const Members& members, const Holding& holding);
  void PlanAdapters(WeightStore& store, const Members& members, const Holding& holding);
  void NeedRoom(WeightStore& store, std::size_t width, const MatrixUse& use);

  void RunPart(const Tensor& input, const Choices& choices, const std::optional<Tensor>& bias,
               const Tensor& out) const;

  const WeightStore& store_;
  std::size_t rows_;
  std::size_t columns_;
  std::deque<Segment> own_segments_;
  const std::deque<Segment>& segments_;
  std::deque<Adapter> adapters_;
  // What a token takes of the store's workspace.
  std::size_t token_bytes_ = 0;
};

}  // namespace infini::llm
