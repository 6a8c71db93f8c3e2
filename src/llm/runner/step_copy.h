#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "llm/runner/step.h"

namespace infini::llm {

// A step that owns what it points to, so that ranks can run it while the engine goes on.
class StepCopy {
 public:
  // The logits that are wanted go to rows of its own, which it has only if it `keeps_logits`.
  StepCopy(const Step& step, std::size_t vocabulary, bool keeps_logits);
  StepCopy(const StepCopy&) = delete;
  StepCopy& operator=(const StepCopy&) = delete;
  ~StepCopy() = default;

  const Step& step() const { return step_; }
  const std::vector<float>& logits() const { return logits_; }

 private:
  Step step_;
  std::deque<std::vector<Token>> texts_;
  std::deque<BlockTable> tables_;
  std::deque<Steering> steerings_;
  std::vector<float> logits_;
};

}  // namespace infini::llm
