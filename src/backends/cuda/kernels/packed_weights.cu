// Describing packed weights to a kernel, and turning rows of them back into floats.

#include <algorithm>

#include "backends/cuda/kernels/packed_weights.h"
#include "backends/cuda/registration.h"
#include "ops/args/packed_embedding.h"
#include "ops/kernel.h"

namespace infini::gpu {
namespace {

constexpr bool SuitsWeightGroup(const formats::WeightFormat& format) {
  using Kind = formats::Number::Kind;
  if (!format.IsQuantized()) return true;
  const formats::Number code = format.code;
  bool suits =
      code.kind == Kind::kInteger || code.IsTable() || code == formats::Number::Float(8, 4);
  for (std::size_t term = 0; term < formats::kTermCount; ++term) {
    const formats::Shared& shared = format.terms[term];
    if (!shared.Exists()) continue;
    const bool may_halve = (term == formats::kScale || term == formats::kOffset) &&
                           shared.columns == format.terms[formats::kScale].columns;
    suits = suits && (shared.columns & (shared.columns - 1)) == 0 &&
            shared.columns >= std::size_t{kGroupColumns} / (may_halve ? 2 : 1) &&
            (shared.number.kind == Kind::kFloat) == (shared.number.bits >= 16);
  }
  return suits;
}

constexpr bool AllSuitWeightGroup() {
  bool all = true;
  for (const auto& named : formats::kWeightFormats) all = all && SuitsWeightGroup(named.format);
  return all;
}
static_assert(AllSuitWeightGroup(), "teach WeightGroup the new format");

struct Unpacking {
  PackedWeights weights;
  View ids;
  Index last_id;
  bool skips_negative_ids;
  Index first_row;
  Divisor rows;
  Divisor groups;
  Index threads;
  Rows out;
  bool is_out_packed;
};

GPU_INLINE void StoreRun(const Unpacking& p, Index start, Index column,
                         const float (&values)[kRunColumns]) {
  const View& out = p.out.starts;
  if (p.is_out_packed) return StoreFloats(out.data, out.dtype, start + column, values);
#pragma unroll
  for (int i = 0; i < kRunColumns; ++i) {
    if (column + i >= p.weights.columns) break;
    StoreFloat(out.data, out.dtype, start + (column + i) * p.out.stride, values[i]);
  }
}

// Returns where the row starts in `out`, and sets `from`; to null if it is skipped.
GPU_INLINE Index FindRow(const Unpacking& p, Index row, const char*& from) {
  Index entry = row;
  const Index within = p.rows.Split(entry);
  const Index id = p.ids.data == nullptr ? 0 : p.ids.Integer(entry);
  from = p.weights.Row(Clamp<Index>(id, 0, p.last_id) * p.weights.rows + p.first_row + within);
  if (id < 0 && p.skips_negative_ids) from = nullptr;
  return p.out.starts.Offset(row);
}

// A thread takes a group.
__global__ void __launch_bounds__(kThreads) UnpackQuantized(const Unpacking p) {
  for (Index item = ThreadIndex(); item < p.threads; item += ThreadCount()) {
    Index row = item;
    const Index index = p.groups.Split(row);
    const char* from = nullptr;
    const Index start = FindRow(p, row, from);
    if (from == nullptr) continue;
    WeightGroup group;
    group.Load(p.weights, from, index);
    group.Decode(p.weights);
#pragma unroll
    for (int run = 0; run < kGroupRuns; ++run) {
      const Index column = index * kGroupColumns + run * kRunColumns;
      float values[kRunColumns];
      group.GetRun(p.weights, run, values);
      if (column < p.weights.columns) StoreRun(p, start, column, values);
    }
  }
}

// A thread takes a run.
__global__ void __launch_bounds__(kThreads) UnpackFloats(const Unpacking p) {
  for (Index item = ThreadIndex(); item < p.threads; item += ThreadCount()) {
    Index row = item;
    const Index column = p.groups.Split(row) * kRunColumns;
    const char* from = nullptr;
    const Index start = FindRow(p, row, from);
    if (from == nullptr) continue;
    float values[kRunColumns];
    if (p.weights.is_aligned) {
      LoadFloats(from, p.weights.dtype, column, values);
    } else {
#pragma unroll
      for (int i = 0; i < kRunColumns; ++i) {
        values[i] = LoadFloat(from, p.weights.dtype, Min(column + i, p.weights.columns - 1));
      }
    }
    StoreRun(p, start, column, values);
  }
}

void PackedEmbedding(const ops::PackedEmbeddingArgs& args, rt::Launch& launch) {
  const Tensor rows_apart = rt::Unsqueeze(args.packed, 1);
  Unpack(PackedWeightsOf(rows_apart, args.format, Extent(args.out, 1)),
         {0, args.input, Extent(args.packed, 0)}, rt::Unsqueeze(args.out, 1), launch);
}

void AddPackedEmbeddingKernel(rt::Backend& backend) {
  backend.kernels.push_back(ops::MakeKernel<PackedEmbedding>());
}

const Registration kRegistration(AddPackedEmbeddingKernel);

}  // namespace

PackedWeights PackedWeightsOf(const Tensor& packed, std::string_view format_name, Index columns) {
  const auto& all = formats::kWeightFormats;
  // The operator's check has refused any other name.
  const formats::WeightFormat& format = std::find_if(all.begin(), all.end(), [&](const auto& each) {
                                          return each.name == format_name;
                                        })->format;
  PackedWeights w{};
  w.data = static_cast<const char*>(packed.data());
  w.row_bytes = Extent(packed, -1);
  w.rows = Extent(packed, -2);
  w.columns = columns;
  w.is_aligned = reinterpret_cast<std::uintptr_t>(w.data) % kPackBytes == 0 &&
                 (format.IsQuantized() || columns % kRunColumns == 0);
  w.dtype = format.code == formats::kFloat16Number    ? DataType::kFloat16
            : format.code == formats::kBFloat16Number ? DataType::kBFloat16
                                                      : DataType::kFloat32;
  w.code = format.code;
  if (format.code.IsTable()) {
    w.code.zero = 128;
    for (std::size_t i = 0; i < 16; ++i) {
      const int byte = formats::LevelsOf(format.code)[i] + w.code.zero;
      w.levels[i / 8] |= static_cast<std::uint64_t>(byte) << (i % 8 * 8);
    }
  }
  const formats::PlainRow row(format, columns);
  for (std::size_t term = 0; term < formats::kTermCount; ++term) {
    const formats::Shared& shared = format.terms[term];
    w.terms[term] = {shared.number, static_cast<int>(formats::PlainRow::BitsOf(shared.number)),
                     __builtin_ctzll(shared.columns),
                     8 * static_cast<Index>(row.StartOf(static_cast<formats::Term>(term)))};
  }
  return w;
}

void Unpack(const PackedWeights& weights, const RowChoice& choice, const Tensor& out,
            rt::Launch& launch) {
  if (choice.matrices == 0 || out.numel() == 0) return;
  const Index groups =
      CeilDiv(weights.columns, weights.IsQuantized() ? kGroupColumns : kRunColumns);
  const Unpacking p{weights,
                    ViewOf(choice.ids, launch),
                    choice.matrices - 1,
                    choice.skips_negative_ids,
                    choice.first_row,
                    Divisor(Extent(out, -2)),
                    Divisor(groups),
                    Count(out) / weights.columns * groups,
                    RowsOf(out, launch),
                    HasRunsOf(kRunColumns, out)};
  LaunchKernel(weights.IsQuantized() ? UnpackQuantized : UnpackFloats, BlocksFor(p.threads), launch,
               p);
}

}  // namespace infini::gpu
