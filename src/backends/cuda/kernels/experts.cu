// Taking tokens to their experts, and summing what comes back.

#include "backends/cuda/kernels/expert_blocks.h"
#include "backends/cuda/kernels/ranking.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "backends/cuda/registration.h"
#include "ops/args/moe_align_block_size.h"
#include "ops/args/moe_sum.h"
#include "ops/kernel.h"
#include "runtime/views.h"

namespace infini::gpu {
namespace {

struct Choices {
  Strided ids;
  bool is_mapped;
  Strided map;
  Index map_size;

  // Negative for an entry that is dropped, as one outside the map is.
  GPU_INLINE Index ExpertOf(Index token, Index choice) const {
    const Index id = ids.Integer(token, choice);
    if (!is_mapped || id < 0) return id;
    return id < map_size ? map.At<int>(0, id) : -1;
  }
};

Choices ChoicesOf(const std::optional<Tensor>& ids, const std::optional<Tensor>& map) {
  return {StridedOf(ids), map.has_value(), StridedOf(map), map ? Count(*map) : 0};
}

// A counting sort that keeps the order of equal entries. Each block has a chunk of them.
struct Alignment {
  Choices choices;
  int choices_per_token;
  int entries;
  int experts;
  int block_size;
  int chunks;
  Index chunk_length;
  // `[chunks, experts]`: each chunk's counts, and then how many entries come before its next.
  int* counts;
  // `[experts + 1]`: each expert's first block.
  int* first_blocks;
  Strided sorted;
  Index sorted_length;
  Strided block_experts;
  Index blocks;
  int* padded_length;
  bool clamps_ids;

  GPU_INLINE int ExpertAt(Index entry) const {
    if (entry >= entries) return -1;
    const auto position = static_cast<int>(entry);
    const Index expert =
        choices.ExpertOf(position / choices_per_token, position % choices_per_token);
    if (clamps_ids && expert >= experts) return experts - 1;
    return expert >= 0 && expert < experts ? static_cast<int>(expert) : -1;
  }
};

enum Step : std::uint8_t { kCount = 1, kPlace = 2, kScatter = 4 };

GPU_INLINE void CountChunk(const Alignment& p) {
  int* counts = p.counts + Index{blockIdx.x} * p.experts;
  for (int expert = threadIdx.x; expert < p.experts; expert += kThreads) counts[expert] = 0;
  for (Index i = ThreadIndex(); i < p.sorted_length; i += ThreadCount()) {
    p.sorted.At<int>(0, i) = p.entries;
  }
  __syncthreads();
  for (Index i = threadIdx.x; i < p.chunk_length; i += kThreads) {
    const int expert = p.ExpertAt(blockIdx.x * p.chunk_length + i);
    if (expert >= 0) atomicAdd(&counts[expert], 1);
  }
}

// For one block.
GPU_INLINE void PlaceExperts(const Alignment& p) {
  int blocks = 0;
  for (int first = 0; first < p.experts; first += kThreads) {
    const int expert = first + threadIdx.x;
    int count = 0;
    for (Index chunk = 0; expert < p.experts && chunk < p.chunks; ++chunk) {
      const int own = p.counts[chunk * p.experts + expert];
      p.counts[chunk * p.experts + expert] = count;
      count += own;
    }
    const RunningSum<int> sum = BlockScan(count == 0 ? 0 : (count - 1) / p.block_size + 1);
    if (expert < p.experts) p.first_blocks[expert] = blocks + sum.before;
    blocks += sum.total;
  }
  if (threadIdx.x != 0) return;
  p.first_blocks[p.experts] = blocks;
  *p.padded_length = blocks * p.block_size;
}

GPU_INLINE void ScatterChunk(const Alignment& p) {
  for (Index block = ThreadIndex(); block < p.blocks; block += ThreadCount()) {
    int low = 0;
    for (int high = p.experts; low < high;) {
      const int middle = (low + high + 1) / 2;
      if (p.first_blocks[middle] <= block) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    p.block_experts.At<int>(0, block) = low < p.experts ? low : -1;
  }
  __shared__ int experts[kThreads];
  int* counts = p.counts + Index{blockIdx.x} * p.experts;
  for (Index first = 0; first < p.chunk_length; first += kThreads) {
    const Index entry = blockIdx.x * p.chunk_length + first + threadIdx.x;
    const int expert = experts[threadIdx.x] = p.ExpertAt(entry);
    __syncthreads();
    if (expert >= 0) {
      int place = p.first_blocks[expert] * p.block_size + counts[expert];
      for (unsigned int i = 0; i < threadIdx.x; ++i) place += experts[i] == expert ? 1 : 0;
      p.sorted.At<int>(0, place) = static_cast<int>(entry);
    }
    __syncthreads();
    if (expert >= 0) atomicAdd(&counts[expert], 1);
  }
}

__global__ void __launch_bounds__(kThreads) AlignBlocks(Alignment p, int steps) {
  if ((steps & kCount) != 0) CountChunk(p);
  __syncthreads();
  if ((steps & kPlace) != 0) PlaceExperts(p);
  __syncthreads();
  if ((steps & kScatter) != 0) ScatterChunk(p);
}

void Align(const ops::MoeAlignBlockSizeArgs& args, bool clamps_ids, rt::Launch& launch) {
  constexpr Index kShortestChunk = 4 * kThreads;
  constexpr Index kMostChunks = 64;
  constexpr Index kMostCounts = 1 << 20;
  const Index entries = Count(args.topk_ids);
  const Index chunks = Clamp<Index>(CeilDiv(entries, kShortestChunk), 1,
                                    Min(kMostChunks, kMostCounts / args.num_experts));
  const Alignment p{ChoicesOf(args.topk_ids, args.expert_map),
                    static_cast<int>(args.topk_ids.size(1)),
                    static_cast<int>(entries),
                    static_cast<int>(args.num_experts),
                    static_cast<int>(args.block_size),
                    static_cast<int>(chunks),
                    RoundUp(CeilDiv(entries, chunks), kThreads),
                    launch.Scratch<int>(chunks * args.num_experts),
                    launch.Scratch<int>(args.num_experts + 1),
                    StridedOf(args.sorted_token_ids),
                    Count(args.sorted_token_ids),
                    StridedOf(args.experts_ids),
                    Count(args.experts_ids),
                    static_cast<int*>(args.num_tokens_post_pad.data()),
                    clamps_ids};
  const auto run = [&](Index blocks, int steps) {
    LaunchKernel(AlignBlocks, Grid{blocks, kThreads}, launch, p, steps);
  };
  if (chunks == 1) return run(1, kCount | kPlace | kScatter);
  run(chunks, kCount);
  run(1, kPlace);
  run(chunks, kScatter);
}

void MoeAlignBlockSize(const ops::MoeAlignBlockSizeArgs& args, rt::Launch& launch) {
  Align(args, /*clamps_ids=*/false, launch);
}

struct Summation {
  Choices choices;
  // Its rows are the tokens' first choices.
  Strided input;
  Index choice_stride;
  Index choices_per_token;
  Strided output;
  Index packs_per_token;
  Index packs;
};

template <typename T, int kPack>
__global__ void __launch_bounds__(kThreads) SumChoices(Summation p) {
  for (Index pack = ThreadIndex(); pack < p.packs; pack += ThreadCount()) {
    const Index token = pack / p.packs_per_token;
    const Index column = (pack - token * p.packs_per_token) * kPack;
    float sums[kPack] = {};
#pragma unroll 2
    for (Index choice = 0; choice < p.choices_per_token; ++choice) {
      if (p.choices.ids.data != nullptr && p.choices.ExpertOf(token, choice) < 0) continue;
      const auto values = LoadPack<kPack>(&p.input.At<T>(token, column) + choice * p.choice_stride);
#pragma unroll
      for (int i = 0; i < kPack; ++i) sums[i] += ToFloat(values[i]);
    }
    StoreFloats(&p.output.At<T>(token, column), sums);
  }
}

void MoeSum(const ops::MoeSumArgs& args, rt::Launch& launch) {
  const Tensor& input = args.input;
  const Tensor first_choices(input.data(), args.output.shape(), input.dtype(), input.device(),
                             {input.stride(0), input.stride(2)});
  VisitFloat(input.dtype(), [&](auto zero) {
    using T = decltype(zero);
    constexpr int kPack = kPackSize<T>;
    const bool is_packed = HasAlignedRows(first_choices) && HasAlignedRows(args.output) &&
                           input.size(2) % kPack == 0 && input.stride(1) % kPack == 0;
    const Index packs = Extent(input, 2) / (is_packed ? kPack : 1);
    const Summation p{ChoicesOf(args.topk_ids, args.expert_map),
                      StridedOf(first_choices),
                      input.stride(1),
                      Extent(input, 1),
                      StridedOf(args.output),
                      packs,
                      packs * Extent(input, 0)};
    LaunchKernel(is_packed ? SumChoices<T, kPack> : SumChoices<T, 1>,
                 Grid{BlocksFor(p.packs, kThreads), kThreads}, launch, p);
  });
}

void AddExpertKernels(rt::Backend& backend) {
  backend.kernels.insert(backend.kernels.end(),
                         {ops::MakeKernel<MoeAlignBlockSize>(), ops::MakeKernel<MoeSum>()});
}

const Registration kRegistration(AddExpertKernels);

}  // namespace

ExpertBlocks SortByExpert(const Tensor& ids, Index experts, Index block_size, rt::Launch& launch) {
  // Each expert that has an entry may end in a block with only one.
  const Index used = Min(experts, Count(ids));
  const auto blocks = static_cast<std::size_t>(used + (Count(ids) - used) / block_size);
  const auto integers = [&](std::size_t count) {
    return ScratchTensor({count}, DataType::kInt32, launch);
  };
  ops::MoeAlignBlockSizeArgs args;
  args.topk_ids = ids;
  args.num_experts = experts;
  args.block_size = block_size;
  args.sorted_token_ids = integers(blocks * block_size);
  args.experts_ids = integers(blocks);
  args.num_tokens_post_pad = integers(1);
  Align(args, /*clamps_ids=*/true, launch);
  return {rt::SplitAxis(args.sorted_token_ids, 0, static_cast<Index>(blocks), block_size),
          args.experts_ids};
}

}  // namespace infini::gpu
