// One pass through the model, for the next tokens of several sequences. It names no device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "llm/cache/block_table.h"
#include "llm/cache/tokens.h"

namespace infini::llm {

// These bound the memory of activations and logits.
inline constexpr std::size_t kMostStepTokens = 512;
inline constexpr std::size_t kMostStepSequences = 256;
inline constexpr std::size_t kMostTopLogprobs = 20;

// The operator `sample` says what each means.
struct Sampling {
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::int64_t seed = 0;
};

// Which tokens may come next.
struct Steering {
  std::vector<std::pair<Token, double>> bias = {};
  // A bit for each token; empty if all are allowed.
  std::vector<std::int32_t> mask = {};
  // If there is one, the others do not count.
  Token forced = kNoToken;
};

// What becomes of one row of logits.
struct Output {
  // Up to the token that the row belongs to.
  Tokens text;
  std::size_t prompt_length = 0;
  // Without one, nothing need be drawn.
  std::optional<Sampling> sampling = std::nullopt;
  const Steering* steering = nullptr;
  // The token to score, in place of a draw.
  Token forced = kNoToken;
  // If set, its logprob is wanted, and those of that many best tokens.
  std::optional<std::size_t> logprobs = std::nullopt;
  // Where to copy the row, if anywhere.
  float* logits = nullptr;
};

struct Step {
  // One sequence's share.
  struct Part {
    // The next `count` tokens of a text that has that place in the cache.
    Part(Tokens whole, std::size_t count, const BlockTable& place, std::size_t output_count,
         bool long_text)
        : text(whole.first(place.computed + count)),
          start(place.computed),
          table(&place),
          outputs(output_count),
          is_long(long_text) {}

    std::size_t end() const { return text.size(); }
    std::size_t count() const { return end() - start; }

    // Its own tokens follow the `start` that are in the cache already.
    Tokens text;
    std::size_t start;
    const BlockTable* table;
    // How many of the last tokens have an output.
    std::size_t outputs;
    // Whether the whole text is past `ModelTraits::short_context`.
    bool is_long;
  };

  void Add(const Part& part) {
    parts.push_back(part);
    tokens += part.count();
  }

  // Whether each sequence has one token, and needs its result.
  bool Decodes() const { return tokens == parts.size() && outputs.size() == tokens; }

  // Done first, in order.
  std::vector<BlockCopy> copies;
  std::vector<BlockCopy> side_copies;
  std::vector<Part> parts;
  std::vector<Output> outputs;
  std::size_t tokens = 0;
};

// A step's results, with a row for each output. Every process of a job gets the same.
struct Drawn {
  // `kNoToken` where the logits hold NaN or +inf, or every token is banned.
  Tokens tokens;
  // Empty unless an output wants them.
  std::span<const float> logprobs = {};
  Tokens top_tokens = {};
  std::span<const float> top_logprobs = {};
  double seconds = 0;
};

}  // namespace infini::llm
