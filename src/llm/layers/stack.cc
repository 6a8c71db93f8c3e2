#include "llm/layers/stack.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <variant>

namespace infini::llm {

void CheckRankCount(const StackSpec& spec, std::size_t ranks) {
  RankLimit least = {SIZE_MAX, ""};
  for (const BranchSpec& branch : spec.branches) least = Least(least, RankLimitOf(branch));
  if (ranks >= 1 && ranks <= least.ranks) return;
  throw Error(Error::Kind::kInvalidValue, "tp must be from 1 to " + std::to_string(least.ranks) +
                                              ", the model's count of " + least.reason +
                                              ", but is " + std::to_string(ranks));
}

DataType StoredDtype(const StackSpec& spec, const StoredTensors& stored) {
  const auto name_of = [&](const auto& layer) {
    if constexpr (requires { layer.query; }) return layer.query.weight.name;
    return spec.embedding.name;
  };
  const StoredTensor& first = stored.at(std::visit(name_of, spec.branches.front().layer));
  const StoredTensor& part = first.shards.empty() ? first : first.shards.front();
  if (!part.IsQuantized()) return part.dtype();
  const bool has_halves = stored.at(spec.embedding.name).dtype() == DataType::kFloat16;
  return has_halves ? DataType::kFloat16 : DataType::kBFloat16;
}

double KeysPerToken(const StackSpec& spec) {
  LayerCost total = {.per_key = 1};
  for (const BranchSpec& branch : spec.branches) {
    const LayerCost cost = CostOf(branch);
    total.per_token += cost.per_token;
    total.per_key += cost.per_key;
  }
  return static_cast<double>(total.per_token) / static_cast<double>(total.per_key);
}

bool IsRecurrent(const StackSpec& spec) {
  return std::ranges::any_of(spec.branches, [](const BranchSpec& branch) {
    return std::visit([](const auto& layer) { return requires { layer.convolution; }; },
                      branch.layer);
  });
}

std::size_t WidestWindow(const StackSpec& spec) {
  std::size_t widest = 0;
  for (const BranchSpec& branch : spec.branches) {
    const auto* attention = std::get_if<AttentionSpec>(&branch.layer);
    if (attention != nullptr) widest = std::max(widest, attention->window.value_or(0));
  }
  return IsRecurrent(spec) ? 0 : widest;
}

std::size_t ShortContext(const StackSpec& spec) {
  const auto context_of = [](const auto& layer) -> std::size_t {
    if constexpr (requires { layer.rotary; }) {
      if (layer.rotary && !layer.rotary->long_frequencies.empty())
        return layer.rotary->original_context;
    }
    return 0;
  };
  std::size_t context = 0;
  for (const BranchSpec& branch : spec.branches) {
    context = std::max(context, std::visit(context_of, branch.layer));
  }
  return context;
}

Stack::Stack(const Queue& queue, const Communicator& communicator, const Formats& formats,
             WeightStore& store, const StackSpec& spec, Range branches)
    : state_(queue),
      side_(queue),
      rotary_tables_(queue),
      constants_(queue),
      context_{queue, communicator,           formats,        store,    state_,
               side_, WidestWindow(spec) > 0, rotary_tables_, lookups_, constants_},
      is_first_(branches.first == 0),
      is_last_(branches.first + branches.count == spec.branches.size()),
      width_(spec.embedding.columns),
      layer_inputs_width_(spec.layer_inputs ? spec.layer_inputs->table.columns : 0),
      streams_(spec.streams),
      embedding_scale_(spec.embedding_scale),
      logit_scale_(spec.logit_scale),
      final_reader_(context_, is_last_ ? spec.final_reader
                                       : spec.branches[branches.first + branches.count].reader) {
  if (is_first_ || is_last_) {
    embedding_.emplace(context_, spec.embedding, spec.head, Embedding::Ends{is_first_, is_last_});
  }
  if (is_first_ && spec.layer_inputs) layer_inputs_.emplace(context_, *spec.layer_inputs);
  for (const BranchSpec& branch :
       std::span(spec.branches).subspan(branches.first, branches.count)) {
    const Layer& layer = *branches_.emplace_back(context_, branch).layer;
    if (is_last_ && layer.Remembers()) last_with_cache_ = &layer;
  }
}

Stack::Activations Stack::Take(Scratch& scratch, std::size_t rows) const {
  const auto take = [&](std::size_t columns) {
    return scratch.Take(rows, columns, context_.formats.activations);
  };
  return {take(streams_ * width_), Reshape(take(streams_ * width_), {rows, width_}),
          take(streams_ > 1 ? streams_ : 0), take(layer_inputs_width_)};
}

void Stack::ReserveActivations(std::size_t rows) {
  Scratch counter(context_.queue.device());
  Take(counter, rows);
  std::size_t most = final_reader_.mixer ? final_reader_.mixer->ScratchBytes(rows) : 0;
  for (const Branch& branch : branches_) {
    const std::optional<Mixer>& mixer = branch.reader.mixer;
    most =
        std::max({most, branch.layer->ScratchBytes(rows), mixer ? mixer->ScratchBytes(rows) : 0});
  }
  activation_memory_.Reserve(2 * counter.used() + most);
}

Tensor Stack::Embed(const StepInputs& step, const Activations& x, const Activations& spare,
                    Scratch scratch) const {
  const Reader& reader = branches_.front().reader;
  if (!embedding_ || !is_first_) return reader.norm || reader.mixer ? x.hidden : x.residual;
  const Tensor& embedded = streams_ > 1 ? x.hidden : x.residual;
  embedding_->Run(step.embedding_rows, embedded);
  if (embedding_scale_ != 1) constants_.Scale(embedded, embedding_scale_, embedded);
  if (layer_inputs_)
    layer_inputs_->Run(step.embedding_rows, embedded, spare.layer_inputs, x.layer_inputs);
  if (streams_ > 1) {
    context_.queue.Run<ops::Copy>(Reshape(embedded, {step.tokens, 1, width_}), false,
                                  Reshape(x.residual, {step.tokens, streams_, width_}));
  }
  return Read(reader, x, scratch);
}

Tensor Stack::Read(const Reader& reader, const Activations& x, Scratch scratch) const {
  if (reader.norm) reader.norm->Run(x.residual, x.hidden);
  if (reader.mixer) reader.mixer->Read(x.residual, scratch, x.hidden, x.injection);
  return reader.norm || reader.mixer ? x.hidden : x.residual;
}

Tensor Stack::WriteAndRead(const Branch& branch, const Tensor& out, const Reader& next,
                           const Activations& x, Scratch scratch) const {
  if (next.norm && branch.scale == 1 && !branch.residual_scale) {
    next.norm->AddAndRun(out, x.residual);
    return out;
  }
  if (branch.reader.mixer) {
    branch.reader.mixer->Write(out, x.injection, scratch, x.residual);
  } else {
    context_.queue.Run<ops::Add>(x.residual, out, branch.scale, x.residual);
  }
  if (branch.residual_scale) {
    context_.queue.Run<ops::Mul>(x.residual, *branch.residual_scale, x.residual);
  }
  return Read(next, x, scratch);
}

Stack::Activations Stack::KeepOutputs(StepInputs& step, const Activations& from,
                                      const Activations& to) const {
  const auto first_rows = [&](const Tensor& tensor) { return Narrow(tensor, 0, 0, step.outputs); };
  const auto keep = [&](Tensor Activations::* member) {
    Tensor kept = first_rows(to.*member);
    if (kept.size(1) > 0) context_.queue.Run<ops::Embedding>(step.output_rows, from.*member, kept);
    return kept;
  };
  Activations kept = {keep(&Activations::residual), first_rows(to.hidden),
                      keep(&Activations::injection), keep(&Activations::layer_inputs)};
  step.tokens = step.outputs;
  step.positions = step.output_positions;
  step.attention = step.output_attention;
  step.layer_inputs = kept.layer_inputs;
  return kept;
}

Tensor Stack::Run(StepInputs step) const {
  Scratch scratch(context_.queue.device(), activation_memory_.data());
  Activations x = Take(scratch, step.tokens);
  const Activations spare = Take(scratch, step.tokens);
  Tensor input = Embed(step, x, spare, scratch);
  step.layer_inputs = x.layer_inputs;
  for (std::size_t i = 0; i < branches_.size(); ++i) {
    const Branch& branch = branches_[i];
    const bool drops_rows = branch.layer.get() == last_with_cache_ && step.outputs < step.tokens;
    const bool skips_rows = drops_rows && branch.layer->SkipsRows();
    Tensor out = Reshape(x.hidden, {skips_rows ? step.outputs : step.tokens, input.size(1)});
    branch.layer->Run(step, input, scratch, out);
    if (drops_rows) {
      if (step.outputs == 0) return Narrow(x.hidden, 0, 0, 0);
      if (!skips_rows) {
        const Tensor kept = Reshape(spare.hidden, {step.outputs, out.size(1)});
        context_.queue.Run<ops::Embedding>(step.output_rows, out, kept);
        out = kept;
      }
      x = KeepOutputs(step, x, spare);
    }
    branch.Finish(context_, out);
    const Reader& next = i + 1 < branches_.size() ? branches_[i + 1].reader : final_reader_;
    input = WriteAndRead(branch, out, next, x, scratch);
  }
  if (is_last_ && logit_scale_ != 1) constants_.Scale(input, logit_scale_, input);
  return input;
}

std::vector<Tensor> Stack::Handover(std::size_t tokens) const {
  Scratch scratch(context_.queue.device(), activation_memory_.data());
  const Activations x = Take(scratch, tokens);
  std::vector tensors = {x.residual, x.hidden, x.injection, x.layer_inputs};
  std::erase_if(tensors, [](const Tensor& tensor) { return tensor.numel() == 0; });
  return tensors;
}

}  // namespace infini::llm
