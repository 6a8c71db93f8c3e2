#include "llm/runner/step_copy.h"

#include <algorithm>
#include <span>
#include <utility>

namespace infini::llm {

StepCopy::StepCopy(const Step& step, std::size_t vocabulary, bool keeps_logits) : step_(step) {
  const auto wants_logits = [](const Output& output) { return output.logits != nullptr; };
  if (keeps_logits) logits_.resize(vocabulary * std::ranges::count_if(step.outputs, wants_logits));
  float* next_row = logits_.data();
  std::size_t first = 0;
  for (Step::Part& part : step_.parts) {
    part.text = texts_.emplace_back(part.text.begin(), part.text.end());
    part.table = &tables_.emplace_back(*part.table);
    for (Output& output : std::span(step_.outputs).subspan(first, part.outputs)) {
      output.text = part.text.first(output.text.size());
      if (output.steering != nullptr) output.steering = &steerings_.emplace_back(*output.steering);
      const bool has_row = keeps_logits && wants_logits(output);
      output.logits = has_row ? std::exchange(next_row, next_row + vocabulary) : nullptr;
    }
    first += part.outputs;
  }
}

}  // namespace infini::llm
