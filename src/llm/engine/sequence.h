// A request while the engine has it. Prefill, decoding, resuming and checking guesses all mean that
// its table catches up with its tokens.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "llm/cache/block_cache.h"
#include "llm/engine/request.h"

namespace infini::llm {

struct Sequence {
  Sequence(RequestId request_id, Request given)
      : id(request_id),
        request(std::move(given)),
        tokens(std::exchange(request.prompt, {})),
        prompt_length(tokens.size()),
        next_output(first_output()) {}

  std::size_t length() const { return tokens.size() - guesses; }
  Tokens text() const { return Tokens(tokens).first(length()); }
  std::size_t written() const { return length() - prompt_length; }
  std::size_t uncomputed() const { return length() - table.computed; }
  bool decodes() const { return written() > 0 && uncomputed() == 1; }
  std::size_t first_output() const { return prompt_length - 1 - request.scored; }

  // The token after the last guess is drawn too.
  std::size_t most_guesses() const {
    return request.steered ? 0 : request.most_new_tokens - written() - 1;
  }

  void Guess(Token token) {
    tokens.push_back(token);
    ++guesses;
  }

  void DropLastGuess() {
    tokens.pop_back();
    --guesses;
  }

  void DropGuesses() { tokens.resize(tokens.size() - std::exchange(guesses, 0)); }

  RequestId id;
  // Without its prompt.
  Request request;
  // The prompt, the answer so far, and during a step some guesses.
  std::vector<Token> tokens;
  std::size_t prompt_length;
  std::size_t guesses = 0;
  // The first position whose logits have not been used yet.
  std::size_t next_output;
  BlockTable table;
  // Whether it has outgrown the model's short context.
  bool is_long = false;
  // Set when it first runs.
  std::optional<std::size_t> cached;
  // The step under way whose results it needs before it can go on.
  std::optional<std::size_t> awaited_step;
  double unreported_seconds = 0;
  // Its steps may overlap, and no time counts twice.
  std::chrono::steady_clock::time_point counted_until;
};

}  // namespace infini::llm
