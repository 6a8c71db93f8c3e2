// Whole forward passes over random schedules, here for the sets and sanitizers that Python cannot
// reach.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "../support.h"
#include "array.h"
#include "llm/engine/engine.h"
#include "llm/runner/model_runner.h"
#include "runtime/half.h"

namespace infini::test {
namespace {

constexpr std::size_t kWidth = 40;
constexpr std::size_t kHeadSize = 18;
constexpr std::size_t kVocabulary = 50;

class SameLogits : public testing::TestWithParam<llm::WantedFormats> {
 protected:
  void SetUp() override {
    std::ofstream file(path_, std::ios::binary);
    const auto weight = [&](std::size_t rows, std::size_t columns) {
      const std::string name = std::to_string(stored_.size());
      stored_[name] = {
          rows, llm::StoredArray{
                    path_, static_cast<std::size_t>(file.tellp()), DataType::kBFloat16, {columns}}};
      for (std::size_t i = 0; i < rows * columns; ++i) {
        const BFloat16 value(static_cast<float>(Below(201)) / 256 + (columns == 1 ? 0.5F : -0.39F));
        file.write(reinterpret_cast<const char*>(&value), sizeof(value));
      }
      return llm::WeightSpec{name, rows, columns};
    };
    const auto norm = [&] { return llm::NormSpec{weight(kWidth, 1), 1e-5F}; };
    const auto rotary = std::make_shared<llm::RotarySpec>(llm::RotarySpec{{1, 0.1F, 0.01F}});
    spec_ = {weight(kVocabulary, kWidth), {}, norm(), {"tied"}, 256};
    for (int layer = 0; layer < 2; ++layer) {
      const llm::AttentionSpec attention = {
          .heads = 4,
          .kv_heads = 2,
          .head_size = kHeadSize,
          .query = {weight(4 * kHeadSize, kWidth)},
          .key = llm::LinearSpec{weight(2 * kHeadSize, kWidth)},
          .value = llm::LinearSpec{weight(2 * kHeadSize, kWidth)},
          .output = {weight(kWidth, 4 * kHeadSize)},
          .rotary = rotary,
          .window = layer == 0 ? std::optional(37) : std::nullopt};
      const llm::MlpSpec mlp = {{weight(70, kWidth)}, {weight(70, kWidth)}, {weight(kWidth, 70)}};
      spec_.branches.push_back({norm(), attention});
      spec_.branches.push_back({norm(), mlp});
    }
    llm::ExpertsSpec experts = {.router = {{weight(5, kWidth)}, 2}, .experts = {}};
    for (int expert = 0; expert < 5; ++expert) {
      experts.experts.push_back({{weight(35, kWidth)}, {weight(35, kWidth)}, {weight(kWidth, 35)}});
    }
    spec_.branches.push_back({norm(), experts});
    // A hybrid, where the weights are quantised.
    if (GetParam().weights == llm::Quantization::kNone) return;
    const llm::GatedDeltaSpec delta = {2,
                                       4,
                                       6,
                                       9,
                                       {weight(60, kWidth)},
                                       weight(60, 4),
                                       {weight(4, kWidth)},
                                       {weight(4, kWidth)},
                                       weight(4, 1),
                                       weight(4, 1),
                                       {weight(9, 1), 1e-5F},
                                       {weight(36, kWidth)},
                                       false,
                                       {weight(kWidth, 36)}};
    spec_.branches.push_back({norm(), delta});
  }

  void TearDown() override { std::filesystem::remove(path_); }

  std::size_t Below(std::size_t limit) { return random_() % limit; }

  llm::ModelRunner Load(std::size_t ranks) {
    return {spec_, stored_, ops::Device(), {ranks}, GetParam(), [] {}};
  }

 private:
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): the test is to repeat.
  std::string path_ = testing::TempDir() + "infini-weights-" + std::to_string(getpid());
  llm::StackSpec spec_;
  llm::StoredTensors stored_;
};

struct Outcome {
  std::vector<float> logits;
  std::vector<llm::Token> tokens = {};
  std::vector<llm::Score> scores = {};

  bool operator==(const Outcome&) const = default;
};

void Add(llm::Engine& engine, std::vector<Outcome>& outcomes, llm::Request request) {
  outcomes.push_back(
      {std::vector<float>((request.scored + request.most_new_tokens) * kVocabulary)});
  request.logits = outcomes.back().logits.data();
  engine.Add(outcomes.size() - 1, request);
}

// False once no request is left.
bool Advance(llm::Engine& engine, std::vector<Outcome>& outcomes) {
  for (const llm::Event& event : engine.Advance()) {
    if (event.failure) std::rethrow_exception(event.failure);
    Outcome& outcome = outcomes[event.id];
    outcome.tokens.insert(outcome.tokens.end(), event.tokens.begin(), event.tokens.end());
    outcome.scores.insert(outcome.scores.end(), event.scores.begin(), event.scores.end());
  }
  return engine.counts().running + engine.counts().waiting > 0;
}

TEST_P(SameLogits, InAnySchedule) {
  const std::size_t ranks = GetParam().weights == llm::Quantization::kInt8 ? 2 : 1;
  std::vector<llm::Token> text(130);
  for (llm::Token& token : text) token = static_cast<llm::Token>(Below(kVocabulary));
  std::vector<llm::Request> requests;
  for (const std::size_t length : {9, 50, 130, 40}) {
    requests.push_back({.prompt = {text.begin(), text.begin() + static_cast<int>(length)},
                        .most_new_tokens = 28,
                        .sampling = {.temperature = length == 40 ? 0.5 : 0},
                        // Two tokens, so that guesses are sometimes right.
                        .steering = {{{1, 30}, {2, 30}}},
                        .scored = Below(length),
                        .logprobs = 2});
  }
  llm::ModelRunner plain_runner = Load(ranks);
  llm::Engine plain(plain_runner, {});
  std::vector<Outcome> alone;
  for (const llm::Request& request : requests) {
    Add(plain, alone, request);
    while (Advance(plain, alone)) continue;
  }

  llm::ModelRunner runner = Load(ranks);
  llm::Engine engine(runner, {.cache_tokens = 160, .speculates = true});
  std::vector<Outcome> together;
  for (bool busy = true; busy || together.size() < requests.size();) {
    if (together.size() < requests.size() && Below(2) == 0) {
      requests[together.size()].salt = "";
      Add(engine, together, requests[together.size()]);
    }
    const ScopedThreadCount threads(static_cast<int>(1 + Below(3)));
    busy = Advance(engine, together);
  }
  // NaN would equal nothing.
  EXPECT_EQ(together, alone);
  EXPECT_GT(engine.counts().right_guesses, 0);
  EXPECT_EQ(engine.counts().used, 0);
}

INSTANTIATE_TEST_SUITE_P(
    Modes, SameLogits,
    testing::Values(llm::WantedFormats{}, llm::WantedFormats{DataType::kFloat32, kNone},
                    llm::WantedFormats{DataType::kBFloat16, kNone},
                    llm::WantedFormats{kNone, kNone, llm::Quantization::kInt8},
                    llm::WantedFormats{kNone, kNone, llm::Quantization::kInt4}),
    [](const auto& info) { return std::to_string(info.index); });

}  // namespace
}  // namespace infini::test
