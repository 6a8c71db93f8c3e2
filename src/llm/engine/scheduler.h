// Chooses what each step computes. Requests are served in the order of their arrival.
#pragma once

#include <cstddef>
#include <list>
#include <unordered_map>
#include <vector>

#include "llm/cache/block_cache.h"
#include "llm/engine/pace.h"
#include "llm/engine/sequence.h"

namespace infini::llm {

struct Plan {
  struct Chunk {
    Sequence* sequence;
    std::size_t tokens;
  };

  // Each computes its last token.
  std::vector<Sequence*> decoding;
  std::vector<Chunk> prompts;
  double decoding_work = 0;
  double prompt_work = 0;
  std::vector<Sequence*> preempted;
  // One that found no memory even alone.
  Sequence* refused = nullptr;
};

class Scheduler {
 public:
  // That many steps are to be under way at once.
  Scheduler(BlockCache& cache, const Pace& pace, std::size_t depth)
      : cache_(cache), pace_(pace), depth_(depth) {}

  std::size_t running() const { return running_.size(); }
  std::size_t waiting() const { return places_.size() - running_.size(); }

  void Add(RequestId id, Request request);
  // Null if it has left.
  Sequence* Find(RequestId id);
  // What it has computed stays in the cache.
  void Remove(Sequence& sequence);
  // A paused sequence has no place and no blocks, but finds them again unless they were needed.
  void Pause(Sequence& sequence);
  void Resume(Sequence& sequence);

  // Gives blocks to the sequences of the next step. When they run out, the newest are preempted.
  Plan Next();

 private:
  void Move(Sequence& sequence, std::list<Sequence>& list, std::list<Sequence>::iterator before);
  bool Open(Sequence& sequence, Need need);
  // Gives up its blocks, and the results that it awaits.
  void Close(Sequence& sequence);
  void Readmit();
  // For a step up to `end`.
  bool Reserve(Sequence& sequence, std::size_t end);
  void PlanDecoding(Plan& plan, std::size_t decoders);
  void PlanPrompts(Plan& plan, std::size_t decoders);
  std::size_t EvenShareOfPrompts() const;
  bool Admit(Plan& plan);
  void PreemptNewest(Plan& plan);

  BlockCache& cache_;
  const Pace& pace_;
  std::size_t depth_;
  // In the order of their priority. Only those that run have blocks.
  std::list<Sequence> running_;
  std::list<Sequence> waiting_;
  std::list<Sequence> paused_;
  std::list<Sequence> resumed_;
  struct Place {
    std::list<Sequence>* list;
    std::list<Sequence>::iterator at;
  };
  std::unordered_map<RequestId, Place> places_;
};

}  // namespace infini::llm
