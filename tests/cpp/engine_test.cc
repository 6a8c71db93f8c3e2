// The scheduler, the cache and the drafters, against a fake runner.
#include "llm/engine/engine.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "fake_runner.h"
#include "llm/engine/budget.h"

namespace infini::llm {
namespace {

std::vector<Token> Counting(std::size_t count, Token first = 5) {
  std::vector<Token> tokens(count);
  for (std::size_t i = 0; i < count; ++i) tokens[i] = 5 + (first - 5 + static_cast<Token>(i)) % 90;
  return tokens;
}

// All of a request's events as one.
Event Alone(const Request& request) {
  Event expected = {.ending = Ending::kLength};
  std::vector<Token> text = request.prompt;
  const auto score = [&](std::size_t length) {
    if (request.logprobs) expected.scores.push_back({-static_cast<float>(length) / 1024});
  };
  for (std::size_t length = text.size() - request.scored; length < text.size(); ++length) {
    score(length);
  }
  while (expected.tokens.size() < request.most_new_tokens && expected.ending == Ending::kLength) {
    const Token token = FakeRunner::Next(text, request.sampling.seed);
    if (token == kNoToken) return {.scores = expected.scores, .ending = Ending::kNoToken};
    score(text.size());
    text.push_back(token);
    expected.tokens.push_back(token);
    if (std::ranges::count(request.stop_tokens, token) > 0) expected.ending = Ending::kStopToken;
  }
  return expected;
}

class EngineTest : public testing::Test {
 protected:
  void Start(const EngineOptions& options = {}) {
    engine_ = std::make_unique<Engine>(runner_, options);
  }

  RequestId Add(Request request) {
    engine_->Add(next_id_, std::move(request));
    results_[next_id_] = {};
    return next_id_++;
  }

  void Advance() {
    for (const Event& event : engine_->Advance()) {
      Event& result = results_.at(event.id);
      EXPECT_EQ(result.ending, Ending::kNone);
      result.tokens.insert(result.tokens.end(), event.tokens.begin(), event.tokens.end());
      result.scores.insert(result.scores.end(), event.scores.begin(), event.scores.end());
      result.cached = event.cached;
      result.ending = event.ending;
    }
  }

  void Drain() {
    for (int step = 0; engine_->counts().running + engine_->counts().waiting > 0; ++step) {
      ASSERT_LT(step, 20000);
      Advance();
    }
    EXPECT_EQ(engine_->counts().used + engine_->counts().side_used, 0);
  }

  const Event& Finish(Request request) {
    const RequestId id = Add(std::move(request));
    Drain();
    return results_[id];
  }

  std::size_t Cached(std::vector<Token> prompt, Salt salt = "") {
    return Finish({.prompt = std::move(prompt), .salt = std::move(salt)}).cached;
  }

  FakeRunner runner_;
  FakeRunner draft_;
  std::unique_ptr<Engine> engine_;
  std::map<RequestId, Event> results_;
  RequestId next_id_ = 0;
};

class RandomSchedule : public EngineTest, public testing::WithParamInterface<int> {
 protected:
  std::size_t Below(std::size_t limit) { return random_() % limit; }

  Request RandomRequest(const std::map<RequestId, Request>& earlier) {
    Request request = {.most_new_tokens = 1 + Below(30),
                       .sampling = {.seed = static_cast<std::int64_t>(Below(3))},
                       .salt = std::array<Salt, 4>{"", "", "other", std::nullopt}[Below(4)]};
    if (!earlier.empty() && Below(3) > 0) request.prompt = earlier.at(Below(earlier.size())).prompt;
    request.prompt.resize(std::min<std::size_t>(Below(request.prompt.size() + 8), 24), 1);
    std::erase(request.prompt, FakeRunner::kPoison);
    do request.prompt.push_back(static_cast<Token>(Below(5)));
    while (Below(3) > 0 && request.prompt.size() < 30);
    if (Below(12) == 0) request.prompt.back() = FakeRunner::kPoison;
    if (Below(4) == 0) request.stop_tokens = {static_cast<Token>(Below(5))};
    if (Below(2) == 0) request.logprobs = 0;
    if (Below(4) == 0) request.scored = Below(request.prompt.size());
    return request;
  }

 private:
  std::mt19937 random_{static_cast<std::uint32_t>(GetParam())};
};

TEST_P(RandomSchedule, GivesEachRequestWhatItGetsAloneAndReturnsEveryBlock) {
  draft_.model.step_bytes = 5;
  draft_.seed_offset = 1;
  const int mode = GetParam() % 3;
  const std::array<SideKind, 3> sides = {{{}, {.window = 6}, {.is_recurrent = true}}};
  runner_.model.side = draft_.model.side = sides.at(GetParam() / 6 % 3);
  runner_.model.short_context = GetParam() / 18 % 2 == 1 ? 25 : 0;
  runner_.model.stages = 1 + GetParam() / 72;
  if (GetParam() % 2 == 0) {
    Start({60 + Below(20), mode == 1, mode == 2 ? &draft_ : nullptr});
  } else {
    runner_.wanted_limit = 12;
    runner_.vital_limit = 15;
    runner_.room.free = 32;
    Start({std::nullopt, mode == 1, mode == 2 ? &draft_ : nullptr});
  }
  std::map<RequestId, Request> requests;
  std::set<RequestId> cancelled;
  while (requests.size() < 80) {
    for (std::size_t count = Below(6) == 0 ? Below(5) : 0; count > 0; --count) {
      const Request request = RandomRequest(requests);
      requests[Add(request)] = request;
    }
    if (!requests.empty() && Below(8) == 0) {
      engine_->Cancel(*cancelled.insert(Below(requests.size())).first);
    }
    if (!requests.empty() && Below(2) == 0) {
      const RequestId recent =
          requests.size() - 1 - Below(std::min<std::size_t>(requests.size(), 8));
      Below(3) == 0 ? engine_->Pause(recent) : engine_->Resume(recent);
    }
    Advance();
  }
  for (const auto& each : requests) engine_->Resume(each.first);
  Drain();
  for (const auto& [id, request] : requests) {
    const Event& result = results_[id];
    Event expected = Alone(request);
    if (result.ending == Ending::kNone && cancelled.contains(id)) {
      expected = {id, expected.tokens, expected.scores};
      expected.tokens.resize(result.tokens.size(), kNoToken);
      expected.scores.resize(result.scores.size());
    }
    EXPECT_EQ(std::tie(result.tokens, result.scores, result.ending),
              std::tie(expected.tokens, expected.scores, expected.ending));
  }
  const EngineCounts counts = engine_->counts();
  EXPECT_GT(counts.preemptions, 0);
  EXPECT_EQ(counts.right_guesses > 0, mode > 0);
  // In a pipeline more texts hold the few pieces of a side cache, so none need be kept.
  if (runner_.model.stages > 1 && runner_.model.side.exists()) return;
  EXPECT_TRUE(std::ranges::any_of(results_, [](auto& each) { return each.second.cached > 0; }));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomSchedule, testing::Range(0, 3 * 72));

TEST_F(EngineTest, APipelineHasAnEqualBatchInEachStage) {
  runner_.model.stages = 3;
  Start();
  for (int i = 0; i < 12; ++i) Add({Counting(3, 5 + i), 200});
  for (int i = 0; i < 40; ++i) Advance();
  for (int i = 0; i < 20; ++i) {
    Advance();
    EXPECT_EQ(runner_.last_tokens, 4);
  }
  EXPECT_EQ(runner_.most_unfinished, 3);
}

TEST_F(EngineTest, TheChunksOfOnePromptFillAPipeline) {
  runner_.model.stages = 3;
  Start();
  const Request request = {Counting(400), 5};
  EXPECT_EQ(Finish(request).tokens, Alone(request).tokens);
  EXPECT_EQ(runner_.most_unfinished, 3);
}

TEST_F(EngineTest, ALostPipelineEndsTheRequestsOfAllItsSteps) {
  runner_.model.stages = 2;
  Start();
  const std::array ids = {Add({Counting(3), 200}), Add({Counting(3, 9), 200})};
  for (int i = 0; i < 9; ++i) Advance();
  runner_.fails = true;
  Drain();
  for (const RequestId id : ids) EXPECT_EQ(results_[id].ending, Ending::kLost);
}

TEST_F(EngineTest, APrefixIsFoundToTheTokenButOnlyUnderItsSalt) {
  Start();
  EXPECT_EQ(Cached(Counting(10)), 0);
  EXPECT_EQ(Cached(Counting(10)), 9);
  EXPECT_EQ(Cached(Counting(15)), 10);
  EXPECT_EQ(Cached({5, 6, 7, 8, 9, 10, 1, 1}), 6);
  EXPECT_EQ(Cached(Counting(15), "other"), 0);
  EXPECT_EQ(Cached(Counting(15), std::nullopt), 0);
  EXPECT_EQ(Cached(Counting(15), std::nullopt), 0);
  EXPECT_EQ(Finish({.prompt = Counting(15), .salt = "", .scored = 8}).cached, 6);
}

TEST_F(EngineTest, FinishedTextsKeepAQuarterOfTheFreeMemoryAndLoseTheirTailsFirst) {
  runner_.room = {.free = 24, .total = 100, .on_demand = true};
  Start();
  Cached(Counting(16));
  Cached(Counting(16, 50));
  EXPECT_EQ(engine_->counts().kept, 6);
  EXPECT_EQ(Cached(Counting(16)), 8);
  EXPECT_EQ(Finish({Counting(390)}).ending, Ending::kLength);
  EXPECT_THROW(Add({Counting(401)}), Error);
}

TEST_F(EngineTest, ARequestThatFindsNoMemoryEvenAloneEndsAlone) {
  runner_.vital_limit = 5;
  Start();
  const RequestId too_long = Add({Counting(21)});
  const RequestId outgrows = Add({Counting(8), 30});
  const RequestId fits = Add({Counting(8), 10});
  Drain();
  EXPECT_EQ(results_[too_long].ending, Ending::kRefused);
  EXPECT_EQ(results_[outgrows].ending, Ending::kRefused);
  EXPECT_EQ(results_[outgrows].tokens.size(), 13);
  EXPECT_EQ(results_[fits].ending, Ending::kLength);
}

TEST_F(EngineTest, TheBlocksOfAFailedRequestAreWiped) {
  Start();
  EXPECT_EQ(Finish({.prompt = {1, 2, 3, 4, 1, 2, FakeRunner::kPoison}, .salt = ""}).ending,
            Ending::kNoToken);
  EXPECT_EQ(Cached({1, 2}), 0);
  EXPECT_FALSE(runner_.Holds(FakeRunner::kPoison));
}

TEST_F(EngineTest, AFailedStepLosesOnlyTheRequestsInIt) {
  Start();
  const RequestId inside = Add({Counting(600)});
  const RequestId behind = Add({Counting(3)});
  runner_.fails = true;
  Advance();
  runner_.fails = false;
  Drain();
  EXPECT_EQ(results_[inside].ending, Ending::kLost);
  EXPECT_EQ(results_[behind].ending, Ending::kLength);
}

TEST_F(EngineTest, APromptIsCutSoThatDecodingGoesOn) {
  Start();
  const RequestId decoding = Add({Counting(64), 1000});
  Advance();
  Advance();
  const RequestId prompt = Add({Counting(2000)});
  for (std::size_t written = 3; results_[prompt].ending == Ending::kNone; ++written) {
    Advance();
    ASSERT_EQ(results_[decoding].tokens.size(), written);
    // The fake takes as long for 8 tokens as for one.
    ASSERT_LE(runner_.last_tokens, 8 * 8);
    ASSERT_LT(written, 2000 / 32);
  }
}

TEST_F(EngineTest, EachPromptThatWaitsMakesTheChunksLarger) {
  Start();
  Add({Counting(64), 1000});
  Advance();
  Advance();
  Add({Counting(2000)});
  Advance();
  const std::size_t for_one = runner_.last_tokens;
  for (int count = 0; count < 3; ++count) Add({Counting(100)});
  Advance();
  EXPECT_GT(runner_.last_tokens, 3 * for_one);
}

TEST_F(EngineTest, APausedRequestLeavesTheWholeCacheToOthers) {
  Start({64});
  const Request request = {.prompt = Counting(50), .most_new_tokens = 10, .salt = ""};
  const RequestId paused = Add(request);
  Advance();
  engine_->Pause(paused);
  const RequestId other = Add({Counting(60, 9), 4});
  for (int step = 0; step < 4; ++step) Advance();
  EXPECT_EQ(results_[other].ending, Ending::kLength);
  EXPECT_EQ(results_[paused].tokens.size(), 1);
  engine_->Resume(paused);
  Drain();
  EXPECT_EQ(results_[paused].tokens, Alone(request).tokens);
}

TEST_F(EngineTest, AResumedRequestWaitsForNoPrompt) {
  Start();
  const RequestId paused = Add({.prompt = Counting(50), .most_new_tokens = 10, .salt = ""});
  Advance();
  engine_->Pause(paused);
  Add({Counting(2000, 9)});
  Advance();
  engine_->Resume(paused);
  Advance();
  EXPECT_EQ(results_[paused].tokens.size(), 2);
}

TEST_F(EngineTest, GuessesThatAreAllRightKeepNoPromptWaiting) {
  Start({.speculates = true});
  Add({.prompt = std::vector<Token>(20, 7), .most_new_tokens = 1000, .steering = {.forced = 7}});
  Advance();
  const RequestId late = Add({Counting(3)});
  for (int step = 0; step < 3; ++step) Advance();
  EXPECT_EQ(results_[late].ending, Ending::kLength);
  EXPECT_GT(engine_->counts().right_guesses, 0);
}

TEST_F(EngineTest, WhereCutsChangeTheRoundingTheyDoNotFollowTheClock) {
  runner_.model.same_bits = false;
  Start();
  Add({Counting(64), 1000});
  Advance();
  Add({Counting(2000)});
  Advance();
  EXPECT_EQ(runner_.last_tokens, kMostStepTokens);
}

TEST_F(EngineTest, RequestsStartInTheOrderOfTheirArrival) {
  Start();
  for (std::size_t i = 0; i < 2 * kMostStepSequences; ++i) Add({Counting(1 + i % 3), 20});
  while (results_.rbegin()->second.tokens.empty()) {
    Advance();
    const auto has_started = [](const auto& each) { return !each.second.tokens.empty(); };
    ASSERT_TRUE(std::ranges::is_partitioned(results_, has_started));
  }
}

TEST_F(EngineTest, GuessesSaveStepsButStopInALargeBatch) {
  Start({.speculates = true});
  for (int i = 0; i < 12; ++i) Add({{0, 0, 0}, 10});
  Drain();
  EXPECT_EQ(engine_->counts().guesses, 0);
  const std::size_t steps = engine_->counts().steps;
  Finish({std::vector<Token>(12, 0), 10});
  EXPECT_LE(engine_->counts().steps - steps, 3);
}

TEST_F(EngineTest, ADraftThatIsAlwaysWrongIsSoonLeftOut) {
  draft_.model.step_bytes = 20;
  Start({.draft = &draft_});
  const RequestId id = Add({.prompt = {1, 2}, .most_new_tokens = 400, .steering = {.forced = 7}});
  Drain();
  EXPECT_EQ(results_[id].tokens, std::vector<Token>(400, 7));
  EXPECT_GT(engine_->counts().guesses, 0);
  EXPECT_LT(engine_->counts().guesses, 100);
}

TEST(CacheBudget, OnADeviceLeavesRoomForTheSide) {
  for (const SideKind side : {SideKind{.window = 40}, SideKind{.is_recurrent = true}}) {
    const ModelTraits model = {.context = 40000, .block_size = 4, .side = side};
    const CacheBudget budget = ChooseBudget({20000, 20000, false, 5}, model, std::nullopt);
    EXPECT_EQ(budget.tokens(), model.context);
    EXPECT_LE(budget.main.blocks + 5 * budget.side.blocks, 20000);
    EXPECT_GT(budget.side.blocks, (40 + kMostStepTokens) / 4);
    EXPECT_LE(budget.main.kept + 5 * budget.side.kept, 20000 / 4);
  }
}

TEST(CacheBudget, OnADeviceHoldsTheLongestRequestButNotAllTheMemory) {
  const auto blocks = [](std::size_t free, std::optional<std::size_t> tokens = std::nullopt) {
    return ChooseBudget({free, free, false}, {.context = 400, .block_size = 4}, tokens).main.blocks;
  };
  EXPECT_EQ(blocks(100), 90);
  EXPECT_EQ(blocks(200), 100);
  EXPECT_EQ(blocks(2000), 500);
  EXPECT_EQ(blocks(10'000'000), 100 * kMostStepSequences);
  EXPECT_EQ(blocks(100, 397), 100);
  EXPECT_THROW(blocks(100, 401), Error);
}

}  // namespace
}  // namespace infini::llm
