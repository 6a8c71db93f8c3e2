// `sample`, with no work on the host: one block a row turns its settings into filters and edits its
// logits, the kernels of sampling.cu draw, and one block a row finds the logprobs.

#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/token_tiles.h"
#include "backends/cuda/registration.h"
#include "ops/args/sample.h"
#include "ops/kernel.h"
#include "runtime/registry.h"

namespace infini::gpu::sampling {
namespace {

using Args = ops::SampleArgs;

// Filters hold `top_k` as f32.
constexpr Index kMostTokens = Index{1} << 24;
// They are ranked by comparing each with each.
constexpr Index kMostTopTokens = 4096;
constexpr Index kLongestList = Index{1} << 29;

// A `[B]` or `[1]` argument.
struct Setting {
  GPU_INLINE float Real(Index row, float absent) const {
    return values.data == nullptr ? absent : RealAt(values, 0, row);
  }
  GPU_INLINE Index Integer(Index row) const {
    return values.data == nullptr ? 0 : values.Integer(0, row);
  }

  Strided values;
};

// `[B, length]` ids.
struct TokenList {
  Strided ids;
  Index length;
};

struct Preparation {
  Strided logits;
  Index rows;
  Index vocabulary;
  Setting temperature;
  Setting top_k;
  Setting top_p;
  Setting min_p;
  Setting seed;
  Setting position;
  Setting prompt_length;
  Setting repetition;
  Setting presence;
  Setting frequency;
  Key fresh_seed;
  TokenList history;
  TokenList biased;
  Strided bias;
  Strided mask;
  Strided filters;
  // Both `[B, V]`, if there are edits. Only the marks of listed tokens are ever used.
  float* edited;
  int* marks;
};

// Neither 0 nor infinite, and nor is its reciprocal, so that no product with it is NaN.
GPU_INLINE float Factor(float value) { return fminf(fmaxf(value, FLT_MIN), 1 / FLT_MIN); }

GPU_INLINE void WriteFilters(const Preparation& p, Index row) {
  const auto set = [&](Filter which, float value) { p.filters.At<float>(which, row) = value; };
  const float temperature = p.temperature.Real(row, 1);
  const Index top_k = p.top_k.Integer(row);
  const float top_p = temperature == 0 ? 0 : p.top_p.Real(row, 1);
  set(kScale, temperature == 0 ? 1 : Factor(1 / temperature));
  set(kTopK, static_cast<float>(top_k > 0 ? Min(top_k, p.vocabulary) : p.vocabulary));
  set(kTopP, top_p);
  set(kLogMinP, logf(fminf(fmaxf(p.min_p.Real(row, 0), 0), 1)));
  const Key seed = p.seed.values.data == nullptr ? p.fresh_seed + row : p.seed.Integer(row);
  // As many bits as any f32 below 2 can hold.
  const Key random = Random(seed, p.position.Integer(row), 0).Next() >> 34;
  set(kRandom, __uint_as_float(static_cast<unsigned int>(random)));
}

// A block's row of edited logits. Ids outside the vocabulary are padding.
class Edits {
 public:
  GPU_INLINE Edits(const Preparation& p, Index row)
      : p_(p), row_(row), logits_(p.edited + row * p.vocabulary) {}

  GPU_INLINE void Copy() const {
    for (Index i = threadIdx.x; i < p_.vocabulary; i += blockDim.x) {
      logits_[i] = p_.logits.Float(row_, i);
    }
    __syncthreads();
  }

  // One thread adds up the biases of a token that repeats, so their order is fixed.
  GPU_INLINE void AddBiases() const {
    const TokenList& list = p_.biased;
    ForEach(list, [&](Index /*column*/, Index token) { MarkOf(token) = 0; });
    ForEach(list, [&](Index /*column*/, Index token) { atomicAdd(&MarkOf(token), 1); });
    ForEach(list, [&](Index column, Index token) {
      const int count = atomicExch(&MarkOf(token), 0);
      if (count == 0) return;
      float bias = 0;
      for (Index i = count == 1 ? column : 0; i < (count == 1 ? column + 1 : list.length); ++i) {
        if (list.ids.Integer(row_, i) == token) bias += RealAt(p_.bias, row_, i);
      }
      logits_[token] += bias;
    });
  }

  // A mark is 1, and 2 more for each time that the token is in the answer.
  GPU_INLINE void Penalise() const {
    const float repetition = Factor(p_.repetition.Real(row_, 1));
    const float presence = p_.presence.Real(row_, 0);
    const float frequency = p_.frequency.Real(row_, 0);
    if (repetition == 1 && presence == 0 && frequency == 0) return;
    const Index prompt_length = p_.prompt_length.Integer(row_);
    ForEach(p_.history, [&](Index /*column*/, Index token) { MarkOf(token) = 1; });
    ForEach(p_.history, [&](Index column, Index token) {
      if (column >= prompt_length) atomicAdd(&MarkOf(token), 2);
    });
    ForEach(p_.history, [&](Index /*column*/, Index token) {
      const int mark = atomicExch(&MarkOf(token), 0);
      if (mark == 0) return;
      const int count = mark / 2;
      // An infinite one would make NaN of a banned token.
      const float penalty =
          count > 0 ? Clamp(presence + frequency * static_cast<float>(count), -FLT_MAX, FLT_MAX)
                    : 0;
      const float logit = logits_[token];
      logits_[token] = (logit < 0 ? logit * repetition : logit / repetition) - penalty;
    });
  }

  // By a sum, which leaves a NaN or +inf to fail its row.
  GPU_INLINE void Mask() const {
    if (p_.mask.data == nullptr) return;
    for (Index i = threadIdx.x; i < p_.vocabulary; i += blockDim.x) {
      if ((p_.mask.At<std::uint32_t>(row_, i / 32) >> i % 32 & 1U) == 0) logits_[i] -= kInfinity;
    }
  }

 private:
  GPU_INLINE int& MarkOf(Index token) const { return p_.marks[row_ * p_.vocabulary + token]; }

  template <typename Visitor>
  GPU_INLINE void ForEach(const TokenList& list, const Visitor& visit) const {
    for (Index column = threadIdx.x; column < list.length; column += blockDim.x) {
      const Index token = list.ids.Integer(row_, column);
      if (token >= 0 && token < p_.vocabulary) visit(column, token);
    }
    __syncthreads();
  }

  const Preparation& p_;
  Index row_;
  float* logits_;
};

__global__ void __launch_bounds__(kMostDrawThreads, 1) PrepareRows(const Preparation p) {
  for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
    if (threadIdx.x == 0) WriteFilters(p, row);
    if (p.edited == nullptr) continue;
    const Edits edits(p, row);
    edits.Copy();
    edits.AddBiases();
    edits.Penalise();
    edits.Mask();
  }
}

struct Scores {
  Strided logprobs;
  Strided top_tokens;
  Strided top_logprobs;
  int top;
  // `[B, top]`, in no order.
  Key* best;
};

template <typename Logprob>
GPU_INLINE void StoreBest(const Sampling& p, const Scores& scores, const Tokens& tokens, Index row,
                          const Logprob& logprob_of) {
  __shared__ int found;
  Key* best = scores.best + row * scores.top;
  const Key floor = tokens.FloorOfBest(scores.top);
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  tokens.ForEachAbove(floor, [&](Key key) { best[atomicAdd(&found, 1)] = key; });
  __syncthreads();
  for (int i = threadIdx.x; i < scores.top; i += blockDim.x) {
    int rank = i < found ? 0 : i;
    for (int other = 0; i < found && other < found; ++other) rank += best[other] > best[i] ? 1 : 0;
    const Index token = i < found ? p.IdOf(best[i]) : -1;
    scores.top_tokens.SetInteger(row, rank, token);
    scores.top_logprobs.At<float>(row, rank) = token < 0 ? -kInfinity : logprob_of(token);
  }
}

// `p.out` holds the tokens that were drawn.
__global__ void __launch_bounds__(kMostDrawThreads, 1) ScoreTokens(Sampling p, Scores scores) {
  for (Index row = blockIdx.x; row < p.rows; row += gridDim.x) {
    const Index drawn = p.out.Integer(0, row);
    const bool writes_logprob = threadIdx.x == 0 && scores.logprobs.data != nullptr;
    if (drawn < 0) {
      const float nan = __uint_as_float(0x7fc00000U);
      if (writes_logprob) scores.logprobs.At<float>(0, row) = nan;
      for (int i = threadIdx.x; i < scores.top; i += blockDim.x) {
        scores.top_tokens.SetInteger(row, i, -1);
        scores.top_logprobs.At<float>(row, i) = nan;
      }
      continue;
    }
    const Tokens tokens(p, row);
    const float log_mass = logf(BlockScan(tokens.OwnMass(kLowestKey)).total);
    const auto logprob_of = [&](Index token) {
      return p.logits.Float(row, token) - tokens.largest() - log_mass;
    };
    if (writes_logprob) scores.logprobs.At<float>(0, row) = logprob_of(drawn);
    if (scores.top > 0) StoreBest(p, scores, tokens, row, logprob_of);
  }
}

Index ColumnsOf(const std::optional<Tensor>& matrix) { return matrix ? Extent(*matrix, 1) : 0; }

Preparation PreparationOf(Args args, rt::Launch& launch) {
  if (!args.repetition_penalty && !args.presence_penalty && !args.frequency_penalty) {
    args.history.reset();
  }
  MoveToDevice(
      {&args.temperature, &args.top_k, &args.top_p, &args.min_p, &args.seed, &args.position,
       &args.history, &args.prompt_length, &args.repetition_penalty, &args.presence_penalty,
       &args.frequency_penalty, &args.bias_tokens, &args.bias, &args.mask},
      launch);
  Preparation p{};
  p.logits = StridedOf(args.logits);
  p.rows = Extent(args.logits, 0);
  p.vocabulary = Extent(args.logits, 1);
  p.temperature = {StridedOf(args.temperature)};
  p.top_k = {StridedOf(args.top_k)};
  p.top_p = {StridedOf(args.top_p)};
  p.min_p = {StridedOf(args.min_p)};
  p.seed = {StridedOf(args.seed)};
  p.position = {StridedOf(args.position)};
  p.prompt_length = {StridedOf(args.prompt_length)};
  p.repetition = {StridedOf(args.repetition_penalty)};
  p.presence = {StridedOf(args.presence_penalty)};
  p.frequency = {StridedOf(args.frequency_penalty)};
  p.fresh_seed = args.seed ? 0 : FreshSeed();
  p.history = {StridedOf(args.history), ColumnsOf(args.history)};
  p.biased = {StridedOf(args.bias_tokens), ColumnsOf(args.bias_tokens)};
  p.bias = StridedOf(args.bias);
  p.mask = StridedOf(args.mask);
  return p;
}

void QueueScores(const Args& args, rt::Launch& launch) {
  const Index top = ColumnsOf(args.top_tokens);
  if (!args.logprobs && top == 0) return;
  Sampling p = SamplingOf(args.logits, args.tokens);
  const Grid grid = Summarise(p, launch);
  const Scores scores{StridedOf(args.logprobs), StridedOf(args.top_tokens),
                      StridedOf(args.top_logprobs), static_cast<int>(top),
                      launch.Scratch<Key>(p.rows * top)};
  LaunchKernel(ScoreTokens, grid, launch, p, scores);
}

void Sample(const Args& args, rt::Launch& launch) {
  Preparation p = PreparationOf(args, launch);
  const Tensor filters = ScratchTensor({kFilters, args.logits.size(0)}, DataType::kFloat32, launch);
  p.filters = StridedOf(filters);
  const bool has_lists = p.history.length > 0 || p.biased.length > 0;
  Tensor logits = args.logits;
  Index threads = kGroupLanes;
  if (has_lists || args.mask) {
    logits = ScratchTensor(logits.shape(), DataType::kFloat32, launch);
    p.edited = static_cast<float*>(logits.data());
    threads = Min<Index>(RoundUp(p.vocabulary, kGroupLanes), kMostDrawThreads);
  }
  if (has_lists) p.marks = launch.Scratch<int>(logits.numel());
  LaunchKernel(PrepareRows, Grid{BlocksFor(p.rows, 1), threads}, launch, p);
  DrawWithFilters(logits, filters, args.tokens, launch);
  QueueScores(args, launch);
}

const char* Declines(const Args& args, const rt::Launch& launch) {
  if (Extent(args.logits, 1) > kMostTokens || ColumnsOf(args.top_tokens) > kMostTopTokens ||
      Max(ColumnsOf(args.history), ColumnsOf(args.bias_tokens)) > kLongestList) {
    return "takes rows of up to 2^24 logits, 4096 top tokens, and 2^29 ids";
  }
  if (!args.seed && rt::PlatformRuntime(kPlatform).IsCapturing(launch.stream())) {
    return "cannot draw a fresh seed each time that a graph is launched";
  }
  return nullptr;
}

void AddSampleKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<Sample, Declines>());
}

const Registration kRegistration(AddSampleKernel);

}  // namespace
}  // namespace infini::gpu::sampling
