#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "llm/device/profile.h"
#include "llm/layers/specs.h"
#include "llm/runner/cache_memory.h"
#include "llm/runner/rank_group.h"
#include "llm/runner/runner.h"
#include "llm/runner/step_shape.h"

namespace infini::llm {

// Called between pieces of long work. It stops the work by throwing.
using Poll = std::function<void()>;

// Throws unless the model can be shared in that way.
void CheckLayout(const StackSpec& spec, Layout layout);

// Takes a model's ranks through steps. Allocating or freeing may wait for every device, and so for
// a collective that awaits the very rank that does it. Buffers therefore grow, and graphs are
// captured, in rounds of their own between steps.
class ModelRunner final : public Runner {
 public:
  // Ranks take consecutive devices from `device` on. In a job of as many processes each holds one.
  ModelRunner(const StackSpec& spec, const StoredTensors& stored, Device device, Layout layout,
              const WantedFormats& formats, const Poll& poll);
  ~ModelRunner() override;

  const ModelTraits& traits() const override { return traits_; }
  const Formats& formats() const { return formats_; }
  const Footprint& footprint() const { return footprint_; }
  bool SpansProcesses() const { return ranks_->SpansProcesses(); }

  CacheRoom MeasureCacheRoom() override { return cache_.Measure(); }
  void OpenCache(const CacheBudget& budget) override;
  std::size_t Grow(CachePart part, std::size_t blocks, Need need) override {
    return cache_.Grow(part, blocks, need);
  }
  Error shortage() const override { return cache_.shortage(); }
  void Start(const Step& step) override;
  Drawn Finish(const Step& step) override;

  // Gives every process of a job the bytes of its first.
  std::string Agree(std::string bytes);

  // Between the two, each operator and collective of this process's first rank is waited for and
  // timed, and no step is a graph.
  void StartProfile();
  Profile StopProfile();

 private:
  struct GraphState {
    int eager_runs = 0;
    bool captured = false;
  };

  // A step that has started.
  struct Unfinished {
    DrawnLayout drawn;
    // The outputs whose logits follow the draws in the drawer's letter.
    std::vector<std::size_t> logit_rows = {};
  };

  Pass Prepare(const Step& step);
  void RunInOneStage(const Step& step, const Pass& pass);
  void StartInPipeline(const Step& step, const Pass& pass);
  std::string AgreeByMail(const std::string& own);
  StepShape ShapeOf(const Step& step, bool padded) const;
  void ReservePositions(const Step& step);
  void ReserveRoom(const StepRoom& needed);
  // Whether the shape has a graph, perhaps only now.
  bool PrepareGraph(const Step& step, StepShape shape);
  bool Capture(const Step& step, StepShape shape);
  void SetProfile(Profile* profile);

  Formats formats_;
  bool has_graphs_;
  std::unique_ptr<RankGroup> ranks_;
  Footprint footprint_;
  ModelTraits traits_;
  CacheMemory cache_;
  std::size_t most_positions_ = 0;
  std::size_t positions_ = 0;
  StepRoom room_;
  std::map<StepShape, GraphState> graphs_;
  std::optional<Profile> profile_;
  std::deque<Unfinished> unfinished_;
  bool has_stepped_since_agreeing_ = false;
  // Of the latest step that has come to its end.
  Letter results_;
};

}  // namespace infini::llm
