// `expert_linear`: the steps of `packed_linear`, with all experts in one parallel loop. Each row of
// the input is rounded once, and a thread gathers an expert's rows into tiles that its cache holds.

#include "ops/args/expert_linear.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/kernels/packed.h"
#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/uneven_jobs.h"

namespace infini::cpu {
namespace {

using ops::ExpertLinearArgs;

// Threads take this many columns at a time. It is whole blocks of every format.
constexpr Index kPieceColumns = 64;

// An entry is a pair of a token and one of its choices, counted row-major.
class ExpertProducts {
 public:
  explicit ExpertProducts(const ExpertLinearArgs& args)
      : args_(args),
        format_(ops::detail::FormatNumber(args.format)),
        steps_(kWeightFormats[format_].format.HasIntegerCodes()
                   ? StepsForIntegers(args.input, format_)
                   : StepsForFloats(args.input, format_, args.may_round)),
        tokens_(Extent(args.expert_ids, 0)),
        choices_(Extent(args.expert_ids, 1)),
        rows_per_token_(Rank(args.input) == 3 ? choices_ : 1) {
    SortEntries();
  }

  void Run(rt::Launch& launch) const {
    // Products wait for their sum in at most about this many bytes, some columns at a time.
    constexpr Index kWaitingBytes = Index{32} << 20;

    const Index width = Extent(args_.out, -1);
    const Index rounded_bytes = RoundUp(tokens_ * rows_per_token_ * steps_.row_bytes, kCacheLine);
    const Index entries = tokens_ * choices_;
    const Index passes = std::max<Index>(CeilDiv(4 * entries * width, kWaitingBytes), 1);
    const Index step = RoundUp(CeilDiv(width, passes), kPieceColumns);
    // Rows a power of two apart would share a few sets of the cache.
    const Index stride = step + kCacheLine / Index{sizeof(float)};
    auto* rounded =
        launch.Scratch<char>(rounded_bytes + (args_.weights ? 4 * entries * stride : 0));
    RoundRows(rounded);
    if (!args_.weights) {
      Multiply(rounded, 0, args_.out);
      return ZeroUnchosen();
    }
    for (Index first = 0; first < width; first += step) {
      const Index count = std::min(step, width - first);
      const Tensor products(
          rounded + rounded_bytes,
          {args_.expert_ids.size(0), args_.expert_ids.size(1), static_cast<std::size_t>(count)},
          DataType::kFloat32, args_.out.device(), {choices_ * stride, stride, 1});
      Multiply(rounded, first, products);
      Sum(products, rt::Narrow(args_.out, 1, first, count));
    }
  }

 private:
  struct Entry {
    std::int32_t token;
    std::int32_t choice;
  };

  // Some of an expert's entries in `sorted_`.
  struct Band {
    Index expert;
    Index first;
    Index rows;
  };

  template <typename T>
  static T At(const Tensor& matrix, Index row, Index column) {
    return static_cast<const T*>(matrix.data())[row * matrix.stride(0) + column * matrix.stride(1)];
  }

  Index ExpertOf(Index token, Index choice) const {
    return At<std::int32_t>(args_.expert_ids, token, choice);
  }

  template <typename Visit>
  void ForEachEntry(const Visit& visit) const {
    for (std::int32_t token = 0; token < tokens_; ++token) {
      for (std::int32_t choice = 0; choice < choices_; ++choice) {
        visit(Entry{token, choice}, ExpertOf(token, choice));
      }
    }
  }

  void SortEntries() {
    // Each expert's count, then where its next entry goes.
    std::vector<Index> next(args_.packed.size(0));
    ForEachEntry([&](Entry /*entry*/, Index expert) {
      if (expert >= 0) ++next[expert];
    });
    const Index most_rows = std::max<Index>(steps_.band_bytes / (steps_.row_bytes + 1), 32);
    Index first = 0;
    for (Index expert = 0; expert < std::ssize(next); ++expert) {
      Index rows = std::exchange(next[expert], first);
      for (Index bands = CeilDiv(rows, most_rows); bands > 0; --bands) {
        bands_.push_back({expert, first, rows / bands});
        first += rows / bands;
        rows -= rows / bands;
      }
    }
    sorted_.resize(first);
    ForEachEntry([&](Entry entry, Index expert) {
      if (expert >= 0) sorted_[next[expert]++] = entry;
    });
  }

  Index InputRowOf(Entry entry) const {
    return entry.token * rows_per_token_ + (rows_per_token_ > 1 ? entry.choice : 0);
  }

  void RoundRows(char* rounded) const {
    const Tensor input = Rank(args_.input) == 3 ? args_.input : rt::Unsqueeze(args_.input, 1);
    ParallelFor(tokens_, rows_per_token_ * Extent(input, 2), [&](Index begin, Index end) {
      for (Index token = begin; token < end; ++token) {
        const Tensor rows = rt::Select(input, 0, token);
        for (Index row = 0; row < rows_per_token_; ++row) {
          if (rows_per_token_ > 1 && ExpertOf(token, row) < 0) continue;
          steps_.round(rows, row, rounded + (token * rows_per_token_ + row) * steps_.row_bytes);
        }
      }
    });
  }

  // `out` is `[T, J, columns]`, and gets the columns from `first_column` on.
  void Multiply(const char* rounded, Index first_column, const Tensor& out) const {
    // Up to this many rows, the time goes to reading the weights.
    constexpr Index kFreeRows = 8;
    // In bytes of weights for that many: what repays a thread, and what repays new streams.
    constexpr Index kLeastShare = Index{32} << 10;
    constexpr Index kLeastRun = Index{512} << 10;

    const Index width = Extent(out, 2);
    UnevenJobs jobs(CeilDiv(width, kPieceColumns));
    for (const Band& band : bands_) jobs.Add(std::max(band.rows, kFreeRows));
    const Index piece_bytes = BytesOfColumns(kPieceColumns) + 1;
    const Index least =
        std::clamp(CeilDiv(jobs.cost(), ThreadCount()), kFreeRows * (kLeastShare / piece_bytes + 1),
                   kFreeRows * (kLeastRun / piece_bytes + 1));
    jobs.Run(least, [&](Index band, Index begin, Index end) {
      MultiplyBand(bands_[band], rounded, first_column, out,
                   {begin * kPieceColumns, std::min(end * kPieceColumns, width)});
    });
  }

  Index BytesOfColumns(Index columns) const {
    const auto block_rows =
        ops::detail::PackedLayout::Blocked(kWeightFormats[format_].format).block_rows;
    return columns / static_cast<Index>(block_rows) * Extent(args_.packed, 2);
  }

  void MultiplyBand(const Band& band, const char* rounded, Index first_column, const Tensor& out,
                    Span columns) const {
    LocalMemory memory;
    auto* sources = memory.Take<const char*>(band.rows);
    auto* targets = memory.Take<Index>(band.rows);
    for (Index row = 0; row < band.rows; ++row) {
      const Entry entry = sorted_[band.first + row];
      sources[row] = rounded + InputRowOf(entry) * steps_.row_bytes;
      targets[row] = entry.token * out.stride(0) + entry.choice * out.stride(1);
    }
    float* bias = nullptr;
    if (const std::optional<Tensor>& all = args_.bias) {
      bias = memory.Take<float>(columns.end);
      const Index first = first_column + columns.begin;
      Widen(Address(*all, band.expert * all->stride(0) + first * all->stride(1)), all->dtype(),
            all->stride(1), columns.end - columns.begin, bias + columns.begin);
    }
    auto* tiles = memory.Take<char>(steps_.padded_rows(band.rows) * steps_.row_bytes);
    steps_.gather({sources, static_cast<std::size_t>(band.rows)}, GroupCount(args_.input), tiles);
    const Tensor rows(out.data(), {static_cast<std::size_t>(band.rows), out.size(2)}, out.dtype(),
                      out.device(), {0, out.stride(2)});
    const Index skipped = band.expert * Extent(args_.packed, 1) * Extent(args_.packed, 2) +
                          BytesOfColumns(first_column);
    steps_.multiply({args_.input, Address(args_.packed, skipped), format_, bias, rows, targets},
                    tiles, columns);
  }

  void ZeroUnchosen() const {
    const Tensor& out = args_.out;
    if (std::ssize(sorted_) == tokens_ * choices_) return;
    const float zero = 0;
    ForEachEntry([&](Entry entry, Index expert) {
      if (expert >= 0) return;
      CopyElements(&zero, 0,
                   Address(out, entry.token * out.stride(0) + entry.choice * out.stride(1)),
                   out.stride(2), Extent(out, 2), out.element_size());
    });
  }

  void Sum(const Tensor& products, const Tensor& out) const {
    const Index width = Extent(out, 1);
    ParallelFor(tokens_, (choices_ + 1) * width, [&](Index begin, Index end) {
      LocalMemory memory;
      auto* sums = memory.Take<float>(width);
      for (Index token = begin; token < end; ++token) {
        std::fill_n(sums, width, 0.0F);
        for (Index choice = 0; choice < choices_; ++choice) {
          if (ExpertOf(token, choice) < 0) continue;
          // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a call with weights sums.
          const auto weight = At<float>(*args_.weights, token, choice);
          const float* row = static_cast<const float*>(products.data()) +
                             (token * choices_ + choice) * products.stride(1);
          ForEachVector(width, [=](Index i, auto lanes) {
            lanes.Store(sums + i, lanes.Load(sums + i) + weight * lanes.Load(row + i));
          });
        }
        Narrow(sums, width, Address(out, token * out.stride(0)), out.dtype(), out.stride(1));
      }
    });
  }

  const ExpertLinearArgs& args_;
  std::size_t format_;
  ProductSteps steps_;
  Index tokens_;
  Index choices_;
  Index rows_per_token_;
  // By expert, without those that have none.
  std::vector<Entry> sorted_;
  std::vector<Band> bands_;
};

void ExpertLinear(const ExpertLinearArgs& args, rt::Launch& launch) {
  ExpertProducts(args).Run(launch);
}

const Registration<ExpertLinear, DeclinesPlain<ExpertLinearArgs, &ExpertLinearArgs::input>>
    kExpertLinear;

}  // namespace
}  // namespace infini::cpu
