#include "llm/engine/scheduler.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace infini::llm {

void Scheduler::Add(RequestId id, Request request) {
  places_[id] = {&waiting_, waiting_.emplace(waiting_.end(), id, std::move(request))};
}

Sequence* Scheduler::Find(RequestId id) {
  const auto found = places_.find(id);
  return found == places_.end() ? nullptr : &*found->second.at;
}

void Scheduler::Remove(Sequence& sequence) {
  Close(sequence);
  const Place place = places_.extract(sequence.id).mapped();
  place.list->erase(place.at);
}

void Scheduler::Pause(Sequence& sequence) {
  Close(sequence);
  Move(sequence, paused_, paused_.end());
}

void Scheduler::Resume(Sequence& sequence) {
  if (places_.at(sequence.id).list == &paused_) Move(sequence, resumed_, resumed_.end());
}

void Scheduler::Move(Sequence& sequence, std::list<Sequence>& list,
                     std::list<Sequence>::iterator before) {
  Place& place = places_.at(sequence.id);
  list.splice(before, *std::exchange(place.list, &list), place.at);
}

bool Scheduler::Open(Sequence& sequence, Need need) {
  if (!cache_.Open(sequence.table, sequence.request.salt,
                   sequence.text().first(sequence.next_output), sequence.length(), need)) {
    return false;
  }
  if (!sequence.cached) sequence.cached = sequence.table.computed;
  Move(sequence, running_, running_.end());
  return true;
}

// Steps that are under way come before those of whoever gets the blocks.
void Scheduler::Close(Sequence& sequence) {
  sequence.DropGuesses();
  sequence.awaited_step.reset();
  cache_.Close(sequence.table, sequence.request.salt, sequence.tokens);
}

// At once, or a stream would stand still until the prompts before it have been computed.
void Scheduler::Readmit() {
  while (!resumed_.empty()) {
    Sequence& sequence = resumed_.front();
    if (running_.size() == kMostStepSequences || !Open(sequence, Need::kWanted)) {
      Move(sequence, waiting_, waiting_.begin());
    }
  }
}

Plan Scheduler::Next() {
  Readmit();
  Plan plan;
  const auto decoders = [&] {
    return static_cast<std::size_t>(std::ranges::count_if(running_, &Sequence::decodes));
  };
  PlanDecoding(plan, decoders());
  if (plan.refused == nullptr) PlanPrompts(plan, decoders());
  return plan;
}

bool Scheduler::Reserve(Sequence& sequence, std::size_t end) {
  const Need need = running_.size() == 1 ? Need::kVital : Need::kWanted;
  return cache_.Extend(sequence.table, end, need) &&
         cache_.Prepare(sequence.table, end, sequence.length(), need);
}

void Scheduler::PlanDecoding(Plan& plan, std::size_t decoders) {
  for (Sequence& sequence : running_) {
    if (plan.decoding.size() * depth_ >= decoders) return;
    if (!sequence.decodes() || sequence.awaited_step) continue;
    while (!Reserve(sequence, sequence.length())) {
      if (running_.size() == 1) {
        plan.refused = &sequence;
        return;
      }
      const bool is_newest = &sequence == &running_.back();
      PreemptNewest(plan);
      if (is_newest) return;
    }
    plan.decoding.push_back(&sequence);
    plan.decoding_work += pace_.Work(sequence.table.computed, 1);
  }
}

// A pipeline moves at the pace of its longest step, so prompts are spread over many.
std::size_t Scheduler::EvenShareOfPrompts() const {
  if (depth_ == 1) return kMostStepTokens;
  constexpr std::size_t kLeastTokens = 64;
  const std::size_t steps = 4 * depth_;
  std::size_t tokens = 0;
  for (const std::list<Sequence>* list : {&running_, &waiting_}) {
    for (const Sequence& sequence : *list) {
      if (tokens >= steps * kMostStepTokens) return kMostStepTokens;
      if (!sequence.decodes() && !sequence.awaited_step) tokens += sequence.uncomputed();
    }
  }
  return std::max(tokens / steps, kLeastTokens);
}

void Scheduler::PlanPrompts(Plan& plan, std::size_t decoders) {
  const std::size_t prompts = running_.size() + waiting_.size() - decoders;
  const bool others_go_on = std::ranges::any_of(
      running_, [](const Sequence& sequence) { return sequence.awaited_step.has_value(); });
  const double allowance =
      plan.decoding.empty() ? HUGE_VAL : pace_.Allowance(plan.decoding_work, prompts);
  std::size_t room = allowance > 0 ? kMostStepTokens - plan.decoding.size() : 0;
  room = std::min(room, EvenShareOfPrompts());
  for (auto next = running_.begin(); room > 0 && plan.prompt_work < allowance; ++next) {
    if (next == running_.end()) {
      if (!Admit(plan)) return;
      next = std::prev(running_.end());
    } else if (next->decodes() || next->awaited_step) {
      continue;
    }
    const std::size_t start = next->table.computed;
    const std::size_t paced = pace_.TokensWithin(allowance - plan.prompt_work, start);
    const std::size_t tokens = std::min({next->uncomputed(), room, paced});
    // While others go on, it can wait for the memory that they will leave.
    while (!Reserve(*next, start + tokens)) {
      if (others_go_on || !plan.decoding.empty() || !plan.prompts.empty()) return;
      if (running_.size() == 1) {
        plan.refused = &*next;
        return;
      }
      PreemptNewest(plan);
    }
    plan.prompts.push_back({&*next, tokens});
    plan.prompt_work += pace_.Work(start, tokens);
    room -= tokens;
    if (tokens < next->uncomputed()) return;
  }
}

bool Scheduler::Admit(Plan& plan) {
  if (waiting_.empty() || running_.size() == kMostStepSequences || !plan.preempted.empty()) {
    return false;
  }
  Sequence& sequence = waiting_.front();
  const bool alone = running_.empty();
  if (Open(sequence, alone ? Need::kVital : Need::kWanted)) return true;
  if (alone) plan.refused = &sequence;
  return false;
}

void Scheduler::PreemptNewest(Plan& plan) {
  Sequence& sequence = running_.back();
  Close(sequence);
  Move(sequence, waiting_, waiting_.begin());
  plan.preempted.push_back(&sequence);
}

}  // namespace infini::llm
