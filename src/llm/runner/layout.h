#pragma once

#include <cstddef>

namespace infini::llm {

// How ranks share a model. They are numbered stage by stage.
struct Layout {
  std::size_t ranks() const { return tp * pp; }
  // The first rank of the last stage, which draws the tokens.
  std::size_t drawer() const { return ranks() - tp; }

  // The ranks that share each layer.
  std::size_t tp = 1;
  // The stages, each of which has some of the layers.
  std::size_t pp = 1;
};

}  // namespace infini::llm
