// All that the engine asks of a model.
#pragma once

#include <cstddef>

#include "infini/error.h"
#include "llm/cache/block_cache.h"
#include "llm/runner/step.h"

namespace infini::llm {

struct ModelTraits {
  std::size_t vocabulary = 0;
  std::size_t context = 0;
  std::size_t block_size = 0;
  // What a decode step reads of the weights.
  std::size_t step_bytes = 0;
  // Attending to that many keys is as much work as a token's products.
  double keys_per_token = 1;
  // Whether logits are the same bits however the steps are cut.
  bool same_bits = false;
  SideKind side = {};
  // A longer text has other logits from its first token on. 0 if none has.
  std::size_t short_context = 0;
  // That many steps can run at once, each in other layers.
  std::size_t stages = 1;
};

// How many blocks the devices' memory would hold.
struct CacheRoom {
  std::size_t free = 0;
  // If nothing else were in it.
  std::size_t total = 0;
  // Whether a cache takes its memory as it grows, and not when it is opened.
  bool on_demand = false;
  // A piece of the side cache takes the memory of that many blocks.
  double side_cost = 0;
};

// In a job, every call is a collective whose result is the same in all processes. One caller at a
// time.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  virtual const ModelTraits& traits() const = 0;

  virtual CacheRoom MeasureCacheRoom() = 0;
  // Once, before the calls below.
  virtual void OpenCache(const CacheBudget& budget) = 0;

  // As `GrowCache`. If it has fallen short, `shortage` says why.
  virtual std::size_t Grow(CachePart part, std::size_t blocks, Need need) = 0;
  virtual Error shortage() const = 0;

  // A step sees all that earlier ones have written, finished or not. What it points to may change
  // once it has started, but for the places of its logits.
  virtual void Start(const Step& step) = 0;
  // Of the oldest step that has started. Its outputs may have lost their `logits` since. The result
  // lasts until the next call of either.
  virtual Drawn Finish(const Step& step) = 0;

  Drawn Run(const Step& step) {
    Start(step);
    return Finish(step);
  }
};

}  // namespace infini::llm
