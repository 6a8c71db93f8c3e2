// With few entries for each expert, every entry reads its expert's weights. With more, the entries
// are sorted into blocks of one expert each, and BLAS multiplies each block by that expert's
// unpacked weights. The host never learns the ids.

#include "backends/cuda/blas.h"
#include "backends/cuda/kernels/expert_blocks.h"
#include "backends/cuda/kernels/packed_rows.h"
#include "backends/cuda/kernels/products.h"
#include "backends/cuda/kernels/staging.h"
#include "backends/cuda/kernels/strided.h"
#include "backends/cuda/registration.h"
#include "ops/args/expert_linear.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

using Args = ops::ExpertLinearArgs;

// With their padding, they are counted in `int`.
constexpr Index kMostEntries = Index{1} << 26;
constexpr Index kSmallestBlock = 16;
constexpr Index kLargestBlock = 512;

struct Gathering {
  Rows x;
  const int* entries;
  Index entry_count;
  // For each entry, its row among the sorted ones.
  int* places;
  void* sorted;
  DataType dtype;
  Divisor runs;
  Index threads;
};

// Rows that only pad a block are left as they are, and their products are never read.
__global__ void __launch_bounds__(kThreads) GatherEntries(const Gathering p) {
  for (Index item = ThreadIndex(); item < p.threads; item += ThreadCount()) {
    Index row = item;
    const Index column = p.runs.Split(row) * kRunColumns;
    const int entry = p.entries[row];
    if (entry >= p.entry_count) continue;
    if (column == 0) p.places[entry] = static_cast<int>(row);
    float values[kRunColumns];
    LoadFloats(p.x.starts.data, p.x.starts.dtype, p.x.starts.Offset(entry) + column, values);
    StoreFloats(p.sorted, p.dtype, item * kRunColumns, values);
  }
}

// Dense f32 rows, without the bias.
struct Products {
  const float* rows;
  // The row of each entry, if not that of its own number.
  const int* places;
};

struct Combination {
  Products products;
  View ids;
  Index last_id;
  Strided bias;
  View weights;
  // The entries that make one row of `out`.
  Index terms;
  Rows out;
  Divisor columns;
  Index threads;
};

__global__ void __launch_bounds__(kThreads) CombineProducts(const Combination p) {
  for (Index item = ThreadIndex(); item < p.threads; item += ThreadCount()) {
    Index row = item;
    const Index column = p.columns.Split(row);
    float sum = 0;
    for (Index entry = row * p.terms; entry < (row + 1) * p.terms; ++entry) {
      const Index id = Min(p.ids.Integer(entry), p.last_id);
      if (id < 0) continue;
      const Index place = p.products.places != nullptr ? p.products.places[entry] : entry;
      float term = p.products.rows[place * p.columns.value() + column];
      if (p.bias.data != nullptr) term += p.bias.Float(id, column);
      sum += p.weights.data != nullptr ? p.weights.Float(entry) * term : term;
    }
    StoreFloat(p.out.starts.data, p.out.starts.dtype,
               p.out.starts.Offset(row) + column * p.out.stride, sum);
  }
}

void Combine(const Args& args, Products products, rt::Launch& launch) {
  const Combination p{products,
                      ViewOf(args.expert_ids, launch),
                      Extent(args.packed, 0) - 1,
                      StridedOf(args.bias),
                      ViewOf(args.weights, launch),
                      args.weights ? Extent(args.expert_ids, 1) : 1,
                      RowsOf(args.out, launch),
                      Divisor(Extent(args.out, -1)),
                      Count(args.out)};
  LaunchKernel(CombineProducts, BlocksFor(p.threads), launch, p);
}

// `x` is `[blocks, rows, K]` and `out` is `[blocks, rows, N]`.
void MultiplyBlocks(const Tensor& x, const PackedWeights& weights, const ExpertBlocks& blocks,
                    Index experts, const Tensor& out, rt::Launch& launch) {
  const Blas blas(launch);
  const Index slab_rows = SlabRows(weights.columns);
  const Index rows = Min(slab_rows, weights.rows);
  const Index batch = Min(slab_rows / rows, Extent(x, 0));
  void* slab = launch.ScratchBytes(batch * rows * weights.columns, x.element_size());
  for (Index first = 0; first < Extent(x, 0); first += batch) {
    const Index count = Min(batch, Extent(x, 0) - first);
    const auto own = [&](const Tensor& all) { return rt::Narrow(all, 0, first, count); };
    for (Index row = 0; row < weights.rows; row += rows) {
      const Tensor part = rt::Narrow(own(out), 2, row, Min(rows, weights.rows - row));
      const Tensor y(slab, {part.size(0), part.size(2), x.size(2)}, x.dtype(), x.device());
      Unpack(weights, {row, own(blocks.experts), experts, /*skips_negative_ids=*/true}, y, launch);
      blas.Multiply(own(x), y, part, 1, 0);
    }
  }
}

Products MultiplySorted(const Args& args, const Tensor& x, const PackedWeights& weights,
                        rt::Launch& launch) {
  const Index entries = Count(args.expert_ids);
  const Index experts = Extent(args.packed, 0);
  Index block_size = kSmallestBlock;
  while (block_size < Min(2 * entries / experts, kLargestBlock)) block_size *= 2;
  const ExpertBlocks blocks = SortByExpert(args.expert_ids, experts, block_size, launch);
  const auto rows_of = [&](std::size_t columns, DataType dtype) {
    return ScratchTensor({blocks.entries.size(0), blocks.entries.size(1), columns}, dtype, launch);
  };
  const bool keeps_dtype = weights.IsQuantized() || weights.dtype == x.dtype();
  const Tensor sorted = rows_of(x.size(-1), keeps_dtype ? x.dtype() : DataType::kFloat32);
  const Gathering p{RowsOf(x, launch),
                    static_cast<const int*>(blocks.entries.data()),
                    entries,
                    launch.Scratch<int>(entries),
                    sorted.data(),
                    sorted.dtype(),
                    Divisor(Extent(x, -1) / kRunColumns),
                    Count(sorted) / kRunColumns};
  LaunchKernel(GatherEntries, BlocksFor(p.threads), launch, p);
  const Tensor products = rows_of(args.out.size(-1), DataType::kFloat32);
  MultiplyBlocks(rt::Narrow(sorted, 2, 0, weights.columns), weights, blocks, experts, products,
                 launch);
  return {static_cast<const float*>(products.data()), p.places};
}

// Unpacking moves about as many bytes as that many readings of the weights.
bool SortingPays(const Args& args, const PackedWeights& weights) {
  if (args.packed.numel() == 0) return false;
  if (!weights.IsQuantized() && !weights.is_aligned) return true;
  return Count(args.expert_ids) > (weights.IsQuantized() ? 8 : 4) * Extent(args.packed, 0);
}

void ExpertLinear(const Args& args, rt::Launch& launch) {
  const Tensor& ids = args.expert_ids;
  if (ids.numel() == 0) return Combine(args, {}, launch);
  const PackedWeights weights = PackedWeightsOf(args.packed, args.format, Extent(args.input, -1));
  Tensor x = InRuns(args.input, launch);
  if (Rank(x) == 2) x = rt::Expand(rt::Unsqueeze(x, 1), {ids.size(0), ids.size(1), x.size(1)});
  if (SortingPays(args, weights)) {
    return Combine(args, MultiplySorted(args, x, weights, launch), launch);
  }
  const Index experts = Extent(args.packed, 0);
  if (!args.weights)
    return MultiplyPackedRows({x, weights, args.bias, args.out, ids, experts}, launch);
  const Tensor products =
      ScratchTensor({ids.numel(), args.out.size(-1)}, DataType::kFloat32, launch);
  MultiplyPackedRows({x, weights, std::nullopt, products, ids, experts}, launch);
  Combine(args, {static_cast<const float*>(products.data()), nullptr}, launch);
}

const char* Declines(const Args& args, const rt::Launch& /*launch*/) {
  const bool fits = Count(args.expert_ids) <= kMostEntries &&
                    Max(Extent(args.input, -1), Extent(args.out, -1)) <= kLargestBlasSize;
  return fits ? nullptr : "takes up to 2^26 ids, and weights of up to 2^30 rows and columns";
}

void AddExpertLinearKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<ExpertLinear, Declines>());
}

const Registration kRegistration(AddExpertLinearKernel);

}  // namespace
}  // namespace infini::gpu
