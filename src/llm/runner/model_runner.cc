#include "llm/runner/model_runner.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "llm/device/views.h"
#include "llm/layers/stages.h"
#include "llm/runner/step_copy.h"

namespace infini::llm {
namespace {

// Bounds the memory of logits, whatever the length of a prompt.
constexpr std::size_t kLogitRows = 64;
constexpr std::size_t kShortestBucket = 256;
// A capture may fail for a passing reason, such as a thread that has no BLAS handle yet.
constexpr int kCaptureAttempts = 2;

// A replay must not repeat the lengths that were on the host when it was recorded.
bool CanReplay(const rt::Capabilities& capabilities) {
  return capabilities.graphs &&
         (!capabilities.lengths_on_host || capabilities.graphs_reread_lengths);
}

std::unique_ptr<RankGroup> Connect(const StackSpec& spec, Device first, Layout layout) {
  CheckLayout(spec, layout);
  return std::make_unique<RankGroup>(first, layout);
}

}  // namespace

void CheckLayout(const StackSpec& spec, Layout layout) {
  CheckRankCount(spec, layout.tp);
  if (CutIntoStages(spec, layout.pp).size() == 1) return;
  const std::size_t processes = CurrentLaunch().processes;
  if (processes == 1 || processes == layout.ranks()) return;
  throw Error(Error::Kind::kInvalidValue,
              "tp times pp must be " + std::to_string(processes) +
                  ", the number of processes that mpirun started, but is " +
                  std::to_string(layout.ranks()));
}

ModelRunner::ModelRunner(const StackSpec& spec, const StoredTensors& stored, Device device,
                         Layout layout, const WantedFormats& formats, const Poll& poll)
    : formats_(ChooseFormats(formats, StoredDtype(spec, stored), device)),
      has_graphs_(CanReplay(rt::GetCapabilities(device))),
      ranks_(Connect(spec, device, layout)),
      footprint_(ranks_->Populate(spec, stored, formats_)),
      traits_{spec.vocabulary(),
              spec.context,
              static_cast<std::size_t>(rt::GetCapabilities(device).kv_block_size),
              footprint_.bytes_per_token,
              KeysPerToken(spec),
              ranks_->OnHost(),
              {IsRecurrent(spec), WidestWindow(spec)},
              ShortContext(spec),
              layout.pp},
      cache_(*ranks_, traits_) {
  const std::size_t parts = CeilDivide(spec.branches.size(), 2);
  for (std::size_t part = 0; part < parts; ++part) {
    poll();
    ranks_->RunApart([&](Rank& rank, bool /*leads*/) { rank.store().Load(parts, part); });
  }
  // Before the cache takes its share of the memory.
  if (!ranks_->OnHost()) ReserveRoom({kMostStepTokens, 0, kMostStepSequences});
}

ModelRunner::~ModelRunner() {
  // A forked process would wait for ever on its parent's threads.
  if (ranks_->IsOrphaned()) std::ignore = ranks_.release();
}

void ModelRunner::OpenCache(const CacheBudget& budget) {
  most_positions_ = std::min(traits_.context, budget.tokens());
  // Nothing that a graph points into may move later.
  const std::size_t widest = CeilDivide(most_positions_, traits_.block_size);
  if (has_graphs_) ReserveRoom({0, kMostStepSequences * widest, 0});
  ranks_->RunApart([&](Rank& rank, bool /*leads*/) {
    rank.rotary_tables().Open(traits_.short_context + most_positions_);
  });
  cache_.Open(budget);
}

Pass ModelRunner::Prepare(const Step& step) {
  const bool may_replay = has_graphs_ && !profile_ && step.Decodes();
  const StepShape shape = ShapeOf(step, may_replay);
  const std::size_t rows =
      may_replay ? shape.sequences
                 : std::min(step.outputs.size(), std::max(step.parts.size(), kLogitRows));
  ReservePositions(step);
  ReserveRoom(
      {std::bit_ceil(step.tokens), shape.sequences * shape.table_width, std::bit_ceil(rows)});
  return {shape, may_replay && PrepareGraph(step, shape), rows};
}

void ModelRunner::Start(const Step& step) {
  const Pass pass = Prepare(step);
  Unfinished started = {DrawnLayout(step.outputs)};
  if (traits_.stages == 1) {
    RunInOneStage(step, pass);
  } else {
    for (std::size_t row = 0; row < step.outputs.size(); ++row) {
      if (step.outputs[row].logits != nullptr) started.logit_rows.push_back(row);
    }
    StartInPipeline(step, pass);
  }
  unfinished_.push_back(std::move(started));
  has_stepped_since_agreeing_ = true;
}

void ModelRunner::RunInOneStage(const Step& step, const Pass& pass) {
  ranks_->RunTogether([&](Rank& rank, bool leads) {
    rank.Run(step, pass, leads);
    if (!leads) return;
    const std::span<std::byte> bytes = rank.sampler().bytes();
    if (SpansProcesses()) {
      rank.communicator().Broadcast(bytes.data(), bytes.size(), rank.queue().stream());
    }
    results_.assign(bytes.begin(), bytes.end());
  });
}

void ModelRunner::StartInPipeline(const Step& step, const Pass& pass) {
  const Layout layout = ranks_->layout();
  const bool has_drawer = !SpansProcesses() || ranks_->first() == layout.drawer();
  const auto copy = std::make_shared<const StepCopy>(step, traits_.vocabulary, has_drawer);
  const int processes = SpansProcesses() ? static_cast<int>(layout.ranks()) : 1;
  ranks_->StartTogether([=](Rank& rank, bool /*leads*/) {
    const bool is_drawer = rank.seat().number == layout.drawer();
    rank.Run(copy->step(), pass, is_drawer);
    if (!is_drawer) return;
    const std::span<std::byte> drawn = rank.sampler().bytes();
    const auto logits = std::as_bytes(std::span(copy->logits()));
    Letter letter(drawn.size() + logits.size());
    std::ranges::copy(logits, std::ranges::copy(drawn, letter.begin()).out);
    for (int process = 0; process < processes; ++process)
      rank.seat().mailbox->Post(process, letter);
  });
}

Drawn ModelRunner::Finish(const Step& step) {
  const Unfinished started = std::move(unfinished_.front());
  unfinished_.pop_front();
  const std::size_t row_bytes = traits_.vocabulary * sizeof(float);
  if (traits_.stages > 1) {
    ranks_->WithMailbox([&](Mailbox& mailbox) {
      const std::size_t drawer = ranks_->layout().drawer();
      results_ = mailbox.Take(static_cast<int>(drawer));
      RequireSize(results_, started.drawn.size() + started.logit_rows.size() * row_bytes, drawer);
    });
  }
  const std::byte* next = results_.data() + started.drawn.size();
  for (const std::size_t row : started.logit_rows) {
    if (float* logits = step.outputs[row].logits) std::memcpy(logits, next, row_bytes);
    next += row_bytes;
  }
  return started.drawn.Read(results_.data());
}

std::string ModelRunner::Agree(std::string bytes) {
  if (!SpansProcesses()) return bytes;
  if (traits_.stages > 1) return AgreeByMail(bytes);
  ranks_->RunTogether([&](Rank& rank, bool /*leads*/) {
    std::size_t size = bytes.size();
    rank.communicator().Broadcast(&size, sizeof(size), rank.queue().stream());
    bytes.resize(size);
    if (size > 0) rank.communicator().Broadcast(bytes.data(), size, rank.queue().stream());
  });
  return bytes;
}

// The first stage is ahead of the others, and must not wait for them. Only an idle one does, since
// nothing else would show it that they are lost.
std::string ModelRunner::AgreeByMail(const std::string& own) {
  const bool is_idle = !std::exchange(has_stepped_since_agreeing_, false) && unfinished_.empty();
  const int takers = ranks_->first() == 0 ? static_cast<int>(ranks_->layout().ranks()) : 0;
  Letter agreed;
  ranks_->WithMailbox([&](Mailbox& mailbox) {
    const auto bytes = std::as_bytes(std::span(own));
    if (is_idle && takers == 0) mailbox.Post(0, {});
    for (int from = 1; is_idle && from < takers; ++from) mailbox.Take(from);
    for (int to = 0; to < takers; ++to) mailbox.Post(to, {bytes.begin(), bytes.end()});
    agreed = mailbox.Take(0);
  });
  return {reinterpret_cast<const char*>(agreed.data()), agreed.size()};
}

void ModelRunner::StartProfile() { SetProfile(&profile_.emplace()); }

Profile ModelRunner::StopProfile() {
  SetProfile(nullptr);
  return std::exchange(profile_, std::nullopt).value_or(Profile());
}

void ModelRunner::SetProfile(Profile* profile) {
  ranks_->RunApart([&](Rank& rank, bool leads) {
    if (leads) rank.queue().set_profile(profile);
  });
}

StepShape ModelRunner::ShapeOf(const Step& step, bool padded) const {
  std::size_t keys = 0;
  for (const Step::Part& part : step.parts) keys = std::max(keys, part.end());
  if (!padded) return {step.parts.size(), CeilDivide(keys, traits_.block_size)};
  std::size_t bucket = kShortestBucket;
  while (bucket < keys) bucket *= 4;
  return {std::bit_ceil(step.parts.size()),
          CeilDivide(std::min(bucket, most_positions_), traits_.block_size)};
}

void ModelRunner::ReservePositions(const Step& step) {
  constexpr std::size_t kGrowth = 256;
  std::size_t needed = 0;
  for (const Step::Part& part : step.parts) {
    needed = std::max(needed, part.end() + (part.is_long ? traits_.short_context : 0));
  }
  if (needed <= positions_) return;
  const std::size_t positions =
      std::min(RoundUp(needed, kGrowth), traits_.short_context + most_positions_);
  ranks_->RunApart([&](Rank& rank, bool /*leads*/) { rank.rotary_tables().Grow(positions); });
  positions_ = positions;
}

void ModelRunner::ReserveRoom(const StepRoom& needed) {
  const StepRoom room = {std::max(room_.tokens, needed.tokens),
                         std::max(room_.table_entries, std::bit_ceil(needed.table_entries)),
                         std::max(room_.logit_rows, needed.logit_rows)};
  if (room == room_) return;
  // Running out of memory leaves a buffer empty.
  room_ = {};
  ranks_->RunApart([&](Rank& rank, bool /*leads*/) { rank.ReserveRoom(room); });
  room_ = room;
}

bool ModelRunner::PrepareGraph(const Step& step, StepShape shape) {
  GraphState& graph = graphs_[shape];
  if (graph.captured || graph.eager_runs > kCaptureAttempts) return graph.captured;
  graph.captured = graph.eager_runs > 0 && Capture(step, shape);
  if (!graph.captured) ++graph.eager_runs;
  return graph.captured;
}

// A collective must be replayed by all of its ranks, or by none.
bool ModelRunner::Capture(const Step& step, StepShape shape) {
  std::atomic<bool> captured = true;
  ranks_->RunTogether([&](Rank& rank, bool /*leads*/) {
    bool done = rank.Capture(step, shape);
    if (SpansProcesses() && rank.communicator().size() > 1)
      done = rank.communicator().All(done, rank.queue().stream());
    if (!done) captured = false;
  });
  if (!captured) ranks_->RunApart([&](Rank& rank, bool /*leads*/) { rank.graphs().Drop(shape); });
  return captured;
}

}  // namespace infini::llm
