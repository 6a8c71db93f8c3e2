// The columns of a head's state do not depend on each other. A team of neighbouring lanes keeps one
// in registers, 32 rows a lane, and takes it through the tokens of a sequence. The block stages the
// normalised queries and keys of several tokens at a time.

#include "backends/cuda/kernels/reduce.h"
#include "backends/cuda/kernels/sequences.h"
#include "backends/cuda/kernels/sigmoid.h"
#include "backends/cuda/registration.h"
#include "ops/args/gated_delta_rule.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

using Args = ops::GatedDeltaRuleArgs;
using Quad = Pack<float, 4>;

constexpr int kBlockThreads = 128;
constexpr int kGroups = kBlockThreads / kGroupLanes;
constexpr int kLaneQuads = 8;
constexpr int kLaneRows = 4 * kLaneQuads;
constexpr int kLongestKey = kLaneRows * kGroupLanes;
constexpr int kMostStagedTokens = 16;
constexpr int kStagedQuads = 512;

// `[T, heads, elements]`.
struct Heads {
  GPU_INLINE Index Offset(Index token, Index head, Index element) const {
    return token * strides[0] + head * strides[1] + element * strides[2];
  }

  void* data;
  Index strides[3];
};

Heads HeadsOf(const Tensor& tensor) {
  return {tensor.data(), {tensor.stride(0), tensor.stride(1), tensor.stride(2)}};
}

struct Recurrence {
  Sequences sequences;
  DataType dtype;
  Heads q;
  Heads k;
  Heads v;
  Heads out;
  Strided a;
  Strided b;
  Strided a_log;
  Strided dt_bias;
  float* state;
  Index state_strides[4];
  int key_size;
  Index value_size;
  // Value heads per key head.
  Index group;
  int team_size;
  Divisor heads;
  Divisor column_blocks;
  Index blocks;
  float scale;
};

struct Stage {
  Quad q[kStagedQuads];
  Quad k[kStagedQuads];
  float v[kMostStagedTokens][kBlockThreads];
  float decays[kMostStagedTokens];
  float rates[kMostStagedTokens];
};

GPU_INLINE float Softplus(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }

// Each group of lanes normalises one token's vector at a time, and pads it with zeros.
GPU_INLINE void StageVectors(const Recurrence& p, const Heads& from, Index first, int tokens,
                             Index head, Quad* to) {
  const int lane = static_cast<int>(threadIdx.x) % kGroupLanes;
  const int padded = p.team_size * kLaneRows;
  for (int base = 0; base < tokens; base += kGroups) {
    const int token = base + static_cast<int>(threadIdx.x) / kGroupLanes;
    const int size = token < tokens ? padded : 0;
    const auto staged = [&](int i) -> float& { return to[(token * padded + i) / 4][i % 4]; };
    float squares = 0;
    for (int i = lane; i < size; i += kGroupLanes) {
      const float x =
          i < p.key_size ? LoadFloat(from.data, p.dtype, from.Offset(first + token, head, i)) : 0;
      staged(i) = x;
      squares += x * x;
    }
    const float factor = 1 / sqrtf(GroupReduce(squares, Sum{}) + 1e-6F);
    for (int i = lane; i < Min(size, p.key_size); i += kGroupLanes) staged(i) *= factor;
  }
}

GPU_INLINE void StageGates(const Recurrence& p, Index first, int tokens, Index head, Stage& stage) {
  const int token = static_cast<int>(threadIdx.x);
  if (token >= tokens) return;
  const float step = Softplus(p.a.Float(first + token, head) + p.dt_bias.Float(0, head));
  stage.decays[token] = expf(-expf(p.a_log.Float(0, head)) * step);
  stage.rates[token] = Sigmoid(p.b.Float(first + token, head));
}

// A lane's rows of one column. The lanes of a team take quads in turn, from different banks.
class Column {
 public:
  GPU_INLINE Column(const Recurrence& p, Index head, Index column)
      : p_(p),
        place_(static_cast<int>(threadIdx.x) % p.team_size),
        rows_(column < p.value_size ? p.key_size : 0),
        offset_(head * p.state_strides[1] + column * p.state_strides[3]) {}

  GPU_INLINE bool leads() const { return place_ == 0; }

  GPU_INLINE void Load(Index slot) {
    ForEachRow(slot, [](float& held, const float& stored) { held = stored; });
  }
  GPU_INLINE void Store(Index slot) {
    ForEachRow(slot, [](const float& held, float& stored) { stored = held; });
  }

  // Returns `q @ S`.
  GPU_INLINE float Step(const Quad* q, const Quad* k, float value, float decay, float rate) {
#pragma unroll
    for (float& each : values_) each *= decay;
    const float change = rate * (value - Dot(k));
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      const Quad key = k[QuadOf(i)];
#pragma unroll
      for (int j = 0; j < 4; ++j) values_[4 * i + j] += key[j] * change;
    }
    return Dot(q);
  }

 private:
  GPU_INLINE int QuadOf(int i) const { return i * p_.team_size + place_; }

  template <typename Visitor>
  GPU_INLINE void ForEachRow(Index slot, Visitor visit) {
    if (slot < 0) return;
    float* column = p_.state + slot * p_.state_strides[0] + offset_;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const int row = 4 * QuadOf(i / 4) + i % 4;
      if (row < rows_) visit(values_[i], column[row * p_.state_strides[2]]);
    }
  }

  GPU_INLINE float Dot(const Quad* vector) const {
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      const Quad quad = vector[QuadOf(i)];
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[j] += quad[j] * values_[4 * i + j];
    }
    float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    for (int mask = p_.team_size / 2; mask > 0; mask /= 2) sum += GPU_SHUFFLE_XOR(sum, mask);
    return sum;
  }

  const Recurrence& p_;
  int place_;
  int rows_;
  Index offset_;
  float values_[kLaneRows] = {};
};

__global__ void __launch_bounds__(kBlockThreads) RunDeltaRule(const Recurrence p) {
  __shared__ Stage stage;
  const int quads = p.team_size * kLaneQuads;
  const int most_staged = Min(kStagedQuads / quads, kMostStagedTokens);
  const int team = static_cast<int>(threadIdx.x) / p.team_size;
  for (Index block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    Index sequence = block;
    const Index index = p.column_blocks.Split(sequence) * (kBlockThreads / p.team_size) + team;
    const Index head = p.heads.Split(sequence);
    const Index begin = p.sequences.Begin(sequence);
    const Index end = p.sequences.Begin(sequence + 1);
    if (begin >= end) continue;
    Column column(p, head, index);
    column.Load(p.sequences.ReadSlot(sequence));
    const bool moves_values = column.leads() && index < p.value_size;
    for (Index first = begin; first < end; first += most_staged) {
      const auto tokens = static_cast<int>(Min<Index>(end - first, most_staged));
      StageVectors(p, p.q, first, tokens, head / p.group, stage.q);
      StageVectors(p, p.k, first, tokens, head / p.group, stage.k);
      StageGates(p, first, tokens, head, stage);
      for (int i = 0; column.leads() && i < tokens; ++i) {
        stage.v[i][team] =
            moves_values ? LoadFloat(p.v.data, p.dtype, p.v.Offset(first + i, head, index)) : 0;
      }
      __syncthreads();
      for (int i = 0; i < tokens; ++i) {
        const float result = column.Step(stage.q + i * quads, stage.k + i * quads, stage.v[i][team],
                                         stage.decays[i], stage.rates[i]);
        if (moves_values) {
          StoreFloat(p.out.data, p.dtype, p.out.Offset(first + i, head, index), result * p.scale);
        }
        column.Store(p.sequences.WriteSlot(first + i));
      }
      __syncthreads();
    }
  }
}

void GatedDeltaRule(const Args& args, rt::Launch& launch) {
  if (args.out.numel() == 0) return;
  Recurrence p{};
  p.sequences = SequencesOf(args, launch);
  p.dtype = args.q.dtype();
  p.q = HeadsOf(args.q);
  p.k = HeadsOf(args.k);
  p.v = HeadsOf(args.v);
  p.out = HeadsOf(args.out);
  p.a = StridedOf(args.a);
  p.b = StridedOf(args.b);
  p.a_log = StridedOf(args.a_log);
  p.dt_bias = StridedOf(args.dt_bias);
  p.state = static_cast<float*>(args.state.data());
  for (int axis = 0; axis < 4; ++axis) p.state_strides[axis] = args.state.stride(axis);
  p.key_size = static_cast<int>(args.q.size(2));
  p.value_size = Extent(args.v, 2);
  p.group = Extent(args.v, 1) / Extent(args.q, 1);
  for (p.team_size = 1; p.team_size * kLaneRows < p.key_size;) p.team_size *= 2;
  p.heads = Divisor(Extent(args.v, 1));
  p.column_blocks = Divisor(CeilDiv(p.value_size, kBlockThreads / p.team_size));
  p.blocks = p.sequences.count * p.heads.value() * p.column_blocks.value();
  p.scale = 1 / std::sqrt(static_cast<float>(Max(p.key_size, 1)));
  LaunchKernel(RunDeltaRule, Grid{BlocksFor(p.blocks, 1), kBlockThreads}, launch, p);
}

const char* Declines(const Args& args, const rt::Launch& launch) {
  if (Extent(args.q, 2) > kLongestKey) return "takes keys of up to 1024 elements";
  return DeclinesSequences(args, launch);
}

void AddDeltaRuleKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<GatedDeltaRule, Declines>());
}

const Registration kRegistration(AddDeltaRuleKernel);

}  // namespace
}  // namespace infini::gpu
