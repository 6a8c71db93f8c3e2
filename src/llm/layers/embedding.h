// The matrices with a row for each token. Ranks share out the rows.
#pragma once

#include <cstddef>
#include <optional>

#include "llm/layers/layer.h"
#include "llm/layers/specs.h"
#include "llm/weights/projection.h"

namespace infini::llm {

class Embedding {
 public:
  // What this stage runs.
  struct Ends {
    bool table;
    bool head;
  };

  // With a `head` that the checkpoint lacks, the table is also that, and has its format.
  Embedding(const LayerContext& context, const WeightSpec& table, const WeightSpec& head = {},
            Ends runs = {true, false});
  Embedding(const Embedding&) = delete;
  Embedding& operator=(const Embedding&) = delete;
  ~Embedding() = default;

  std::size_t width() const { return width_; }

  // What `Run` is to be given for a token.
  std::size_t RowOf(std::size_t token) const {
    return tokens_.Contains(token) ? token - tokens_.first : padded_count_;
  }

  // A collective.
  void Run(const Tensor& rows, const Tensor& out) const;

  // This rank's rows of the head, or null.
  const Projection* Head() const { return head_ ? &*head_ : nullptr; }

 private:
  const LayerContext& context_;
  // The first rank's count. Every rank pads to it, since all-gather needs equal parts.
  std::size_t padded_count_;
  Range tokens_;
  std::size_t width_;
  // Then a row of zeros, for the tokens of other ranks.
  std::optional<Projection> table_;
  std::optional<Projection> head_;
};

}  // namespace infini::llm
