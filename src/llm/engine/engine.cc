#include "llm/engine/engine.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <utility>

#include "llm/engine/budget.h"
#include "llm/engine/model_drafter.h"
#include "llm/engine/ngram_drafter.h"

namespace infini::llm {
namespace {

CacheRoom MeasureRoom(Runner& runner, Runner* draft) {
  const CacheRoom room = runner.MeasureCacheRoom();
  return draft == nullptr ? room : Together(room, draft->MeasureCacheRoom());
}

Output OutputAt(const Sequence& sequence, std::size_t position, std::size_t vocabulary) {
  const Request& request = sequence.request;
  Output output = {Tokens(sequence.tokens).first(position + 1), sequence.prompt_length};
  if (request.logits != nullptr) {
    output.logits = request.logits + (position - sequence.first_output()) * vocabulary;
  }
  if (request.most_new_tokens == 0) return output;
  const bool in_prompt = position + 1 < sequence.prompt_length;
  output.forced = in_prompt ? sequence.tokens[position + 1] : request.steering.forced;
  output.sampling = output.forced == kNoToken ? request.sampling : Sampling();
  if (output.forced == kNoToken) output.steering = &request.steering;
  output.logprobs = request.logprobs;
  return output;
}

// Nothing that was computed for a short text serves a long one. No UTF-8 has this byte.
void MarkLong(Sequence& sequence) {
  sequence.is_long = true;
  if (sequence.request.salt) *sequence.request.salt += '\xff';
}

Score ScoreAt(const Drawn& drawn, std::size_t row, std::size_t top) {
  Score score = {drawn.logprobs[row]};
  const std::size_t first = row * (drawn.top_tokens.size() / drawn.tokens.size());
  for (std::size_t i = first; i < first + top && drawn.top_tokens[i] != kNoToken; ++i) {
    score.top.emplace_back(drawn.top_tokens[i], drawn.top_logprobs[i]);
  }
  return score;
}

}  // namespace

Engine::Engine(Runner& runner, const EngineOptions& options)
    : Engine(runner, options, MeasureRoom(runner, options.draft)) {}

Engine::Engine(Runner& runner, const EngineOptions& options, const CacheRoom& room)
    : runner_(runner),
      cache_(ChooseBudget(room, runner.traits(), options.cache_tokens),
             std::bind_front(&Runner::Grow, &runner)),
      pace_(runner.traits()),
      depth_(runner.traits().stages) {
  runner.OpenCache(cache_.budget());
  if (options.draft != nullptr) {
    ModelTraits draft = options.draft->traits();
    draft.context = runner.traits().context;
    drafter_ = std::make_unique<ModelDrafter>(*options.draft, runner.traits(),
                                              ChooseBudget(room, draft, options.cache_tokens));
  } else if (options.speculates) {
    drafter_ = std::make_unique<NgramDrafter>();
  }
}

void Engine::Check(const Request& request) const {
  CheckRequest(request, runner_.traits());
  const std::size_t length =
      request.prompt.size() + std::max<std::size_t>(request.most_new_tokens, 1) - 1;
  if (length <= cache_tokens()) return;
  throw Error(Error::Kind::kOutOfMemory,
              "the KV cache holds at most " + std::to_string(cache_tokens()) + " tokens, but " +
                  std::to_string(length) + " are needed at once; cache_tokens sets its size");
}

void Engine::Add(RequestId id, Request request) {
  Check(request);
  std::ranges::sort(request.stop_tokens);
  scheduler_.Add(id, std::move(request));
  Sequence& sequence = *scheduler_.Find(id);
  if (OutgrowsShortContext(sequence)) MarkLong(sequence);
}

bool Engine::OutgrowsShortContext(const Sequence& sequence) const {
  const std::size_t context = runner_.traits().short_context;
  return context > 0 && !sequence.is_long && sequence.tokens.size() > context;
}

void Engine::Steer(RequestId id, Steering steering) {
  CheckSteering(steering, runner_.traits().vocabulary);
  if (Sequence* sequence = scheduler_.Find(id)) sequence->request.steering = std::move(steering);
}

void Engine::Cancel(RequestId id) {
  if (Sequence* sequence = scheduler_.Find(id)) Remove(*sequence, Ending::kNone);
}

void Engine::Pause(RequestId id) {
  Sequence* sequence = scheduler_.Find(id);
  if (sequence == nullptr) return;
  if (drafter_) drafter_->Forget(*sequence);
  scheduler_.Pause(*sequence);
}

void Engine::Resume(RequestId id) {
  if (Sequence* sequence = scheduler_.Find(id)) scheduler_.Resume(*sequence);
}

std::vector<Event> Engine::Advance() {
  std::vector<Event> events;
  const bool has_started = StartStep(events);
  if (flights_.size() >= (has_started ? depth_ : 1)) FinishStep(events);
  return events;
}

bool Engine::StartStep(std::vector<Event>& events) {
  Flight flight = {started_, std::chrono::steady_clock::now(), scheduler_.Next()};
  const Plan& plan = flight.plan;
  counts_.preemptions += plan.preempted.size();
  for (const Sequence* sequence : plan.preempted) {
    if (drafter_) drafter_->Forget(*sequence);
  }
  if (plan.refused != nullptr) {
    Fail(*plan.refused, Ending::kRefused, std::make_exception_ptr(runner_.shortage()), events);
  }
  for (const Sequence* sequence : plan.decoding) flight.members.push_back(sequence->id);
  for (const Plan::Chunk& chunk : plan.prompts) flight.members.push_back(chunk.sequence->id);
  if (flight.members.empty()) return false;
  try {
    Guess(plan);
    flight.step = Compose(plan);
    runner_.Start(flight.step);
  } catch (const std::exception&) {
    Lose(flight, events);
    return false;
  }
  for (std::size_t i = 0; i < flight.members.size(); ++i) {
    Sequence& sequence = *scheduler_.Find(flight.members[i]);
    // A prompt's next chunk can follow this one at once.
    if (flight.step.parts[i].outputs == 0) {
      Accept(sequence, flight.step.parts[i], {}, 0);
    } else {
      sequence.awaited_step = flight.number;
    }
  }
  ++started_;
  flights_.push_back(std::move(flight));
  return true;
}

void Engine::FinishStep(std::vector<Event>& events) {
  Flight flight = std::move(flights_.front());
  flights_.pop_front();
  Step& step = flight.step;
  for (std::size_t i = 0, row = 0; i < step.parts.size(); row += step.parts[i++].outputs) {
    if (scheduler_.Find(flight.members[i]) != nullptr) continue;
    for (Output& output : std::span(step.outputs).subspan(row, step.parts[i].outputs)) {
      output.logits = nullptr;
    }
  }
  Drawn drawn;
  try {
    drawn = runner_.Finish(step);
  } catch (const std::exception&) {
    return Lose(flight, events);
  }
  ++counts_.steps;
  Observe(flight.plan, step, drawn.seconds);
  const auto now = std::chrono::steady_clock::now();
  for (std::size_t i = 0, row = 0; i < step.parts.size(); row += step.parts[i++].outputs) {
    Sequence* sequence = scheduler_.Find(flight.members[i]);
    if (sequence == nullptr) continue;
    const auto since = std::max(flight.start, std::exchange(sequence->counted_until, now));
    sequence->unreported_seconds += std::chrono::duration<double>(now - since).count();
    if (sequence->awaited_step != flight.number) continue;
    sequence->awaited_step.reset();
    Event event = Accept(*sequence, step.parts[i], drawn, row);
    event.seconds = std::exchange(sequence->unreported_seconds, 0);
    if (event.ending != Ending::kNone) {
      Remove(*sequence, event.ending);
    } else if (OutgrowsShortContext(*sequence)) {
      Pause(sequence->id);
      MarkLong(*sequence);
      Resume(sequence->id);
    }
    events.push_back(std::move(event));
  }
}

void Engine::Fail(Sequence& sequence, Ending ending, const std::exception_ptr& failure,
                  std::vector<Event>& events) {
  events.push_back({.id = sequence.id, .ending = ending, .failure = failure});
  Remove(sequence, ending);
}

void Engine::Lose(const Flight& flight, std::vector<Event>& events) {
  for (const RequestId id : flight.members) {
    if (Sequence* sequence = scheduler_.Find(id)) {
      Fail(*sequence, Ending::kLost, std::current_exception(), events);
    }
  }
}

void Engine::Guess(const Plan& plan) {
  const double cost = pace_.CostOfGuess(plan.decoding.size());
  if (!drafter_ || !plan.prompts.empty() || cost >= 1) return;
  drafter_->Guess(plan.decoding, cost);
  for (Sequence* sequence : plan.decoding) {
    const auto fits = [&] {
      const std::size_t end = sequence->tokens.size();
      return !OutgrowsShortContext(*sequence) &&
             cache_.Extend(sequence->table, end, Need::kWanted) &&
             cache_.Prepare(sequence->table, end, sequence->length(), Need::kWanted);
    };
    while (sequence->guesses > 0 && !fits()) sequence->DropLastGuess();
    counts_.guesses += sequence->guesses;
  }
}

void Engine::Observe(const Plan& plan, const Step& step, double seconds) {
  const std::size_t sequences = step.parts.size();
  if (!plan.prompts.empty()) {
    pace_.ObservePrompts(plan.decoding_work, plan.prompt_work, seconds);
  } else if (step.tokens > sequences) {
    pace_.ObserveGuesses(sequences, step.tokens - sequences, seconds);
  } else {
    pace_.ObserveDecoding(sequences, seconds);
  }
}

Step Engine::Compose(const Plan& plan) {
  Step step;
  step.copies = cache_.TakeCopies();
  step.side_copies = cache_.TakeSideCopies();
  const auto add = [&](const Sequence& sequence, std::size_t tokens) {
    const std::size_t start = sequence.table.computed;
    const std::size_t end = start + tokens;
    const std::size_t first = std::clamp(sequence.next_output, start, end);
    step.Add({sequence.tokens, tokens, sequence.table, end - first, sequence.is_long});
    for (std::size_t position = first; position < end; ++position) {
      step.outputs.push_back(OutputAt(sequence, position, runner_.traits().vocabulary));
    }
  };
  for (const Sequence* sequence : plan.decoding) add(*sequence, 1 + sequence->guesses);
  for (const auto& [sequence, tokens] : plan.prompts) add(*sequence, tokens);
  return step;
}

Event Engine::Accept(Sequence& sequence, const Step::Part& part, const Drawn& drawn,
                     std::size_t row) {
  const Request& request = sequence.request;
  Event event = {.id = sequence.id, .cached = sequence.cached.value_or(0)};
  const std::size_t end = part.end();
  for (std::size_t left = part.outputs; left > 0 && event.ending == Ending::kNone; --left, ++row) {
    const bool in_prompt = ++sequence.next_output < sequence.prompt_length;
    if (request.most_new_tokens == 0) {
      if (!in_prompt) event.ending = Ending::kLength;
      continue;
    }
    const Token token = drawn.tokens[row];
    if (token == kNoToken) {
      event.ending = Ending::kNoToken;
      return event;
    }
    if (request.logprobs) event.scores.push_back(ScoreAt(drawn, row, *request.logprobs));
    if (in_prompt) continue;
    event.tokens.push_back(token);
    const bool was_guessed = sequence.guesses > 0 && sequence.tokens[sequence.length()] == token;
    if (was_guessed) {
      --sequence.guesses;
      ++counts_.right_guesses;
    } else {
      sequence.DropGuesses();
      sequence.tokens.push_back(token);
    }
    if (sequence.written() == request.most_new_tokens) event.ending = Ending::kLength;
    if (std::ranges::binary_search(request.stop_tokens, token)) event.ending = Ending::kStopToken;
    if (!was_guessed) break;
  }
  sequence.table.computed = std::min(end, sequence.next_output);
  cache_.Publish(sequence.table, request.salt, sequence.tokens);
  return event;
}

void Engine::Remove(Sequence& sequence, Ending ending) {
  sequence.DropGuesses();
  if (drafter_) drafter_->Forget(sequence);
  // Rows that were never drawn from may hold NaN unnoticed.
  const bool is_spoiled = ending == Ending::kNoToken || ending == Ending::kLost ||
                          sequence.request.most_new_tokens == 0;
  if (is_spoiled) cache_.Discard(sequence.table);
  scheduler_.Remove(sequence);
}

EngineCounts Engine::counts() const {
  EngineCounts counts = counts_;
  counts.running = scheduler_.running();
  counts.waiting = scheduler_.waiting();
  counts.used = cache_.pool().used();
  counts.kept = cache_.pool().kept();
  counts.extent = cache_.pool().extent();
  if (const SideCache* side = cache_.side()) {
    counts.side_used = side->pool().used();
    counts.side_kept = side->pool().kept();
    counts.side_extent = side->pool().extent();
  }
  return counts;
}

}  // namespace infini::llm
