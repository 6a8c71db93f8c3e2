#include "llm/rank.h"

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "llm/rotary_table.h"

namespace infini::llm {

Rank::Rank(const Architecture& architecture, const StoredTensors& stored, Device device,
           DataType dtype, const Communicator& communicator)
    : architecture_(architecture),
      dtype_(dtype),
      communicator_(communicator),
      capabilities_(rt::GetCapabilities(device)),
      shard_(ShardOf(architecture, communicator.size(), communicator.rank())),
      queue_(device),
      store_(queue_, dtype),
      weights_(architecture, stored, shard_, store_),
      cache_(queue_, architecture.layers,
             {static_cast<std::size_t>(capabilities_.kv_block_size), shard_.kv_heads.count,
              architecture.head_size},
             dtype),
      uploader_(queue_, shard_, capabilities_),
      head_(queue_, communicator, weights_.head, architecture.vocabulary) {}

void Rank::Reserve(std::size_t blocks, std::size_t positions) {
  cache_.Grow(blocks);
  if (positions <= rotary_positions_) return;
  Buffer memory;
  rotary_table_ = MakeRotaryTable(architecture_.rotary_frequencies, positions, queue_, memory);
  rotary_memory_ = std::move(memory);
  rotary_positions_ = positions;
}

Tensor Rank::Forward(const Step& step) {
  const std::vector<LayerWeights>& layers = weights_.layers;
  const StepInputs inputs = uploader_.Upload(step);
  Activations x = HoldActivations(step.tokens.size());
  Embed(inputs, x.residual);
  queue_.Run<ops::RmsNorm>(x.residual, layers.front().attention_norm, architecture_.norm_epsilon,
                           x.hidden);

  for (std::size_t index = 0; index < layers.size(); ++index) {
    const LayerWeights& layer = layers[index];
    const bool last = index + 1 == layers.size();
    Project(x.hidden, layer.query_key_value, x.query_key_value);
    RotateAndCache(index, inputs, x);
    if (last) {
      // Later tokens need no more of these than their keys and values.
      x.KeepLast(step.outputs);
      if (step.outputs == 0) break;
    }
    Attend(index, inputs, x);
    Project(x.attended, layer.output, x.hidden);
    AddBranch(x, layer.mlp_norm);

    Project(x.hidden, layer.gate_up, x.gate_up);
    queue_.Run<ops::SiluAndMul>(x.gate_up, x.gated);
    Project(x.gated, layer.down, x.hidden);
    AddBranch(x, last ? weights_.final_norm : layers[index + 1].attention_norm);
  }
  return x.hidden;
}

void Rank::Activations::KeepLast(std::size_t rows) {
  for (Tensor* tensor : {&residual, &hidden, &query_key_value, &attended, &gate_up, &gated}) {
    *tensor = Narrow(*tensor, 0, tensor->size(0) - rows, rows);
  }
}

Rank::Activations Rank::HoldActivations(std::size_t rows) {
  constexpr std::size_t kAlignment = 512;
  const std::size_t queries = shard_.heads.count * architecture_.head_size;
  const std::size_t keys = shard_.kv_heads.count * architecture_.head_size;
  Activations x;
  const std::array<std::pair<Tensor*, std::size_t>, 6> widths = {{
      {&x.residual, architecture_.width},
      {&x.hidden, architecture_.width},
      {&x.query_key_value, queries + 2 * keys},
      {&x.attended, queries},
      {&x.gate_up, 2 * shard_.mlp.count},
      {&x.gated, shard_.mlp.count},
  }};
  const auto size_of = [&](std::size_t width) {
    return RoundUp(rows * width * rt::ElementSize(dtype_), kAlignment);
  };
  std::size_t size = 0;
  for (const auto& [tensor, width] : widths) size += size_of(width);
  std::byte* next = activation_memory_.Reserve(size);
  for (const auto& [tensor, width] : widths) {
    *tensor = Tensor(next, {rows, width}, dtype_, queue_.device());
    next += size_of(width);
  }
  return x;
}

void Rank::Embed(const StepInputs& inputs, const Tensor& out) {
  const Tensor& table = weights_.embedding;
  const bool converts = table.dtype() != dtype_;
  const Tensor rows =
      converts ? embedding_memory_.Hold(out.shape(), table.dtype(), out.device()) : out;
  queue_.Run<ops::Embedding>(inputs.embedding_rows, table, rows);
  if (converts) queue_.Run<ops::Cast>(rows, out);
  communicator_.AllReduce(out, queue_);
}

// Some of the heads that lie side by side in each row, as `[rows, heads, head size]`.
Tensor Rank::Heads(const Tensor& rows, Range heads) const {
  const std::size_t size = architecture_.head_size;
  return Narrow(Reshape(rows, {rows.size(0), rows.size(1) / size, size}), 1, heads.first,
                heads.count);
}

void Rank::RotateAndCache(std::size_t layer, const StepInputs& inputs, const Activations& x) const {
  const std::size_t heads = shard_.heads.count;
  const std::size_t kv_heads = shard_.kv_heads.count;
  const Tensor keys = Heads(x.query_key_value, {heads, kv_heads});
  queue_.Run<ops::RotaryEmbedding>(inputs.positions, Heads(x.query_key_value, {0, heads}), keys,
                                   rotary_table_,
                                   static_cast<std::int64_t>(architecture_.head_size),
                                   /*is_neox=*/true);
  cache_.Write(layer, keys, Heads(x.query_key_value, {heads + kv_heads, kv_heads}), inputs.slots);
}

void Rank::Attend(std::size_t layer, const StepInputs& inputs, const Activations& x) const {
  constexpr std::nullopt_t kNone = std::nullopt;
  static const std::vector<std::int64_t> no_window = {-1, -1};
  const Tensor queries = Heads(x.query_key_value, {0, shard_.heads.count});
  const Tensor out = Heads(x.attended, {0, shard_.heads.count});
  const std::size_t rows = queries.size(0);
  if (rows == 1) {
    const Tensor::Shape batched = {1, 1, queries.size(1), queries.size(2)};
    queue_.Run<ops::FlashAttnWithKvcache>(
        Reshape(queries, batched), cache_.keys(layer), cache_.values(layer), kNone, kNone, kNone,
        kNone, std::optional(Narrow(inputs.key_bounds, 0, 1, 1)), kNone, kNone, inputs.block_table,
        kNone, kNone, /*causal=*/false, no_window, /*softcap=*/0.0, /*rotary_interleaved=*/false,
        /*num_splits=*/0, /*return_softmax_lse=*/false, Reshape(out, batched), kNone);
    return;
  }
  queue_.Run<ops::FlashAttnVarlenFunc>(
      queries, cache_.keys(layer), cache_.values(layer), inputs.token_bounds, inputs.key_bounds,
      kNone, inputs.block_table, static_cast<std::int64_t>(rows),
      static_cast<std::int64_t>(inputs.keys),
      /*dropout_p=*/0.0, kNone, /*causal=*/true, no_window, /*softcap=*/0.0,
      /*deterministic=*/false, /*return_attn_probs=*/false, out, kNone, kNone);
}

void Rank::Project(const Tensor& input, const Projection& projection, const Tensor& out) const {
  queue_.Run<ops::Linear>(input, projection.weight, projection.bias, out);
}

// Adds the ranks' parts of a branch, in `hidden`, to the residual, and normalises the sum.
void Rank::AddBranch(const Activations& x, const Tensor& next_norm) const {
  communicator_.AllReduce(x.hidden, queue_);
  queue_.Run<ops::FusedAddRmsNorm>(x.hidden, x.residual, next_norm, architecture_.norm_epsilon);
}

}  // namespace infini::llm
