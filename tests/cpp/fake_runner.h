// A model without arithmetic. Its cache holds the tokens themselves, so it sees any wrong block.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "llm/runner/runner.h"

namespace infini::llm {

class FakeRunner final : public Runner {
 public:
  static constexpr std::size_t kBlockSize = 4;
  // No token can follow it.
  static constexpr Token kPoison = 99;

  // Mostly a function of the last two tokens, so that texts repeat themselves.
  static Token Next(Tokens text, std::int64_t seed) {
    if (text.back() == kPoison) return kNoToken;
    const std::int64_t surprise = (std::ssize(text) + seed) % 11 == 0 ? 1 : 0;
    return static_cast<Token>(
        (3 * text.back() + text[text.size() > 1 ? text.size() - 2 : 0] + surprise) % 5);
  }

  const ModelTraits& traits() const override { return model; }
  CacheRoom MeasureCacheRoom() override { return room; }
  void OpenCache(const CacheBudget& budget) override { budget_ = budget; }
  Error shortage() const override { return {Error::Kind::kOutOfMemory, "the memory is full"}; }

  std::size_t Grow(CachePart part, std::size_t blocks, Need need) override {
    const bool is_main = part == CachePart::kMain;
    EXPECT_LE(blocks, (is_main ? budget_.main : budget_.side).blocks);
    std::vector<Token>& slots = is_main ? slots_ : window_slots_;
    if (blocks <= (need == Need::kVital ? vital_limit : std::min(wanted_limit, vital_limit))) {
      slots.resize(blocks * kBlockSize, kNoToken);
      if (!is_main) states_.resize(blocks);
    }
    return slots.size() / kBlockSize;
  }

  void Start(const Step& step) override {
    if (fails) throw Error(Error::Kind::kRuntime, "the device is lost");
    EXPECT_LE(step.tokens, kMostStepTokens);
    EXPECT_LE(step.parts.size(), kMostStepSequences);
    Copy(step.copies, slots_);
    Copy(step.side_copies, window_slots_);
    std::set<const void*> written;
    for (const Step::Part& part : step.parts) {
      for (std::size_t i = part.start; i < part.end(); ++i) {
        Slot(part, i) = Stored(part, i);
        EXPECT_TRUE(written.insert(&Slot(part, i)).second);
        if (model.side.window == 0) continue;
        WindowSlot(part, i) = Stored(part, i);
        EXPECT_TRUE(written.insert(&WindowSlot(part, i)).second);
      }
      if (model.side.is_recurrent) Recur(part, written);
    }
    for (const Step::Part& part : step.parts) CheckWindow(part);
    tokens_.clear();
    logprobs_.clear();
    for (const Step::Part& part : step.parts) Draw(step, part);
    last_tokens = step.tokens;
    unfinished_.emplace_back(tokens_, logprobs_);
    most_unfinished = std::max(most_unfinished, unfinished_.size());
  }

  Drawn Finish(const Step& step) override {
    std::tie(tokens_, logprobs_) = unfinished_.front();
    unfinished_.pop_front();
    if (fails) throw Error(Error::Kind::kRuntime, "the device is lost");
    return {tokens_, logprobs_, {}, {}, std::max(1.0, static_cast<double>(step.tokens) / 8)};
  }

  bool Holds(Token token) const { return std::ranges::count(slots_, token) > 0; }

  ModelTraits model = {100, 4000, kBlockSize, 100, 1e9, true};
  CacheRoom room = {40000, 80000, true, 1};
  // In blocks.
  std::size_t wanted_limit = SIZE_MAX;
  std::size_t vital_limit = SIZE_MAX;
  // Makes it a draft model that is sometimes wrong.
  std::int64_t seed_offset = 0;
  bool fails = false;
  std::size_t last_tokens = 0;
  std::size_t most_unfinished = 0;

 private:
  // A long text leaves other values, as it has other keys.
  Token Stored(const Step::Part& part, std::size_t position) const {
    return part.text[position] + (part.is_long && model.short_context > 0 ? 1000 : 0);
  }

  Token& Slot(const Step::Part& part, std::size_t position) {
    return slots_.at(part.table->blocks[position / kBlockSize] * kBlockSize +
                     position % kBlockSize);
  }

  Token& WindowSlot(const Step::Part& part, std::size_t position) {
    return window_slots_.at(part.table->window.at(position / kBlockSize) * kBlockSize +
                            position % kBlockSize);
  }

  static void Copy(const std::vector<BlockCopy>& copies, std::vector<Token>& slots) {
    for (const auto& [from, to] : copies) {
      for (std::size_t i = 0; i < kBlockSize; ++i) {
        slots.at(to * kBlockSize + i) = from == kNoBlock ? 0 : slots.at(from * kBlockSize + i);
      }
    }
  }

  void CheckWindow(const Step::Part& part) {
    if (model.side.window == 0) return;
    for (std::size_t i = part.start + 1 - std::min(model.side.window, part.start + 1);
         i < part.end(); ++i) {
      EXPECT_EQ(WindowSlot(part, i), Stored(part, i));
    }
  }

  // A state is the text so far.
  void Recur(const Step::Part& part, std::set<const void*>& written) {
    const Block source = part.table->source;
    EXPECT_TRUE(source == kNoBlock || !written.contains(&states_.at(source)));
    EXPECT_TRUE(std::ranges::equal(source == kNoBlock ? Tokens() : Tokens(states_.at(source)),
                                   part.text.first(part.start)));
    for (const auto& [length, slot] : part.table->states) {
      if (length <= part.start || length > part.end()) continue;
      states_.at(slot).assign(part.text.begin(), part.text.begin() + static_cast<int>(length));
      EXPECT_TRUE(written.insert(&states_.at(slot)).second);
    }
  }

  void Draw(const Step& step, const Step::Part& part) {
    for (std::size_t length = part.end() - part.outputs + 1; length <= part.end(); ++length) {
      const Output& output = step.outputs.at(tokens_.size());
      const Tokens seen = part.text.first(length);
      for (std::size_t i = 0; i < length; ++i) EXPECT_EQ(Slot(part, i), Stored(part, i));
      if (model.short_context > 0) {
        EXPECT_EQ(part.is_long, std::max(length, output.prompt_length) > model.short_context);
      }
      EXPECT_TRUE(std::ranges::equal(seen, output.text));
      const Token drawn = Next(seen, output.sampling.value_or(Sampling()).seed + seed_offset);
      tokens_.push_back(output.forced == kNoToken ? drawn : output.forced);
      logprobs_.push_back(-static_cast<float>(length) / 1024);
    }
  }

  CacheBudget budget_;
  std::vector<Token> slots_;
  std::vector<Token> window_slots_;
  std::vector<std::vector<Token>> states_;
  std::vector<Token> tokens_;
  std::vector<float> logprobs_;
  std::deque<std::pair<std::vector<Token>, std::vector<float>>> unfinished_;
};

}  // namespace infini::llm
