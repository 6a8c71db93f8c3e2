// What the arguments of `sample` ask of each row. Every kernel reads them here, on the host.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/args/sample.h"
#include "ops/sampling_random.h"
#include "runtime/dtypes.h"
#include "runtime/fail.h"
#include "runtime/views.h"

namespace infini::ops::sampling {

using Index = std::int64_t;

// A row of a vector or matrix in host memory. A vector of one element stands for every row.
class HostRow {
 public:
  HostRow(const Tensor& tensor, Index row)
      : data_(rt::Address(tensor, tensor.size(0) == 1 ? 0 : row * tensor.stride(0))),
        dtype_(tensor.dtype()),
        stride_(tensor.stride(-1)) {}

  Index Integer(Index column = 0) const {
    return dtype_ == DataType::kInt32 ? At<std::int32_t>(column) : At<Index>(column);
  }

  double Real(Index column = 0) const {
    if (dtype_ == DataType::kFloat64) return At<double>(column);
    return rt::VisitFloat(dtype_, [&]<typename T>(T) { return static_cast<float>(At<T>(column)); });
  }

 private:
  template <typename T>
  T At(Index column) const {
    return static_cast<const T*>(data_)[column * stride_];
  }

  const void* data_;
  DataType dtype_;
  Index stride_;
};

inline Index IntegerOr(Index absent, const std::optional<Tensor>& setting, Index row) {
  return setting ? HostRow(*setting, row).Integer() : absent;
}

inline double RealOr(double absent, const std::optional<Tensor>& setting, Index row) {
  return setting ? HostRow(*setting, row).Real() : absent;
}

// Each element is in [lowest, highest]. Holds for a tensor that the host cannot read.
template <typename T, typename... Parts>
void RequireWithin(std::string_view name, const std::optional<Tensor>& tensor, T lowest, T highest,
                   const Parts&... expected) {
  if (!tensor || tensor->device().type() != Device::Type::kCpu || tensor->numel() == 0) return;
  const auto distinct = [&](Index axis) {
    return axis >= rt::Rank(*tensor) || tensor->stride(axis) == 0 ? 1 : rt::Extent(*tensor, axis);
  };
  const Index columns = distinct(1);
  for (Index row = 0; row < distinct(0); ++row) {
    const HostRow values(*tensor, row);
    for (Index column = 0; column < columns; ++column) {
      const T value = std::is_integral_v<T> ? static_cast<T>(values.Integer(column))
                                            : static_cast<T>(values.Real(column));
      if (value >= lowest && value <= highest) continue;
      FailValue(name, " must hold ", expected..., ", but row ", row, " has ", value);
    }
  }
}

inline void CheckSettings(const SampleArgs& args) {
  const Index last = rt::Extent(args.logits, 1) - 1;
  RequireWithin("temperature", args.temperature, 0.0, DBL_MAX, "finite values of 0 or more");
  RequireWithin("top_p", args.top_p, 0.0, 1.0, "values in [0, 1]");
  RequireWithin("min_p", args.min_p, 0.0, 1.0, "values in [0, 1]");
  RequireWithin<Index>("history", args.history, INT64_MIN, last, "ids below ", last + 1);
  RequireWithin<Index>("prompt_length", args.prompt_length, 0, INT64_MAX, "values of 0 or more");
  RequireWithin("repetition_penalty", args.repetition_penalty, DBL_TRUE_MIN, DBL_MAX,
                "finite values above 0");
  RequireWithin("presence_penalty", args.presence_penalty, -DBL_MAX, DBL_MAX, "finite values");
  RequireWithin("frequency_penalty", args.frequency_penalty, -DBL_MAX, DBL_MAX, "finite values");
  RequireWithin<Index>("bias_tokens", args.bias_tokens, INT64_MIN, last, "ids below ", last + 1);
  RequireWithin("bias", args.bias, -HUGE_VAL, DBL_MAX, "finite values or -inf");
}

// Neither 0 nor infinite in f32, and nor is its reciprocal, so that no product with it is NaN.
inline float Factor(double value) {
  return static_cast<float>(std::clamp<double>(value, FLT_MIN, 1 / FLT_MIN));
}

// The steps from the temperature on.
struct Filters {
  bool is_greedy() const { return top_p == 0; }

  // 1 / temperature.
  float scale;
  // In [1, V].
  Index top_k;
  float top_p;
  float min_p;
  Random random;
};

inline Filters FiltersOf(const SampleArgs& args, Index row) {
  const Index vocabulary = rt::Extent(args.logits, 1);
  const double temperature = RealOr(1, args.temperature, row);
  if (temperature == 0) return {1, vocabulary, 0, 0, Random(0, 0)};
  const Index top_k = IntegerOr(0, args.top_k, row);
  return {
      .scale = Factor(1 / temperature),
      .top_k = top_k > 0 ? std::min(top_k, vocabulary) : vocabulary,
      .top_p = static_cast<float>(RealOr(1, args.top_p, row)),
      .min_p = static_cast<float>(RealOr(0, args.min_p, row)),
      .random = Random(args.seed ? HostRow(*args.seed, row).Integer() : FreshSeed(),
                       IntegerOr(0, args.position, row)),
  };
}

// What the bias and the penalties do to one token.
struct Edit {
  float Apply(float logit) const {
    logit += bias;
    return (logit < 0 ? logit * repetition : logit / repetition) - penalty;
  }

  std::int32_t token;
  float bias = 0;
  float repetition = 1;
  float penalty = 0;
};

// Finds a token's edit by open addressing, so the work follows the history and not the vocabulary.
class EditTable {
 public:
  explicit EditTable(Index most) : slots_(std::bit_ceil<std::size_t>(2 * most), -1) {}

  // The token's place in `edits`, where it is added if it is new.
  std::size_t Find(Index token, std::vector<Edit>& edits) {
    for (std::size_t hash = token * 0x9e3779b97f4a7c15 >> 32;; ++hash) {
      std::int32_t& slot = slots_[hash & (slots_.size() - 1)];
      if (slot < 0) {
        slot = static_cast<std::int32_t>(edits.size());
        edits.push_back({static_cast<std::int32_t>(token)});
      }
      if (edits[slot].token == token) return slot;
    }
  }

 private:
  std::vector<std::int32_t> slots_;
};

// No token has more than one.
inline std::vector<Edit> EditsOf(const SampleArgs& args, Index row) {
  const float repetition = Factor(RealOr(1, args.repetition_penalty, row));
  const double presence = RealOr(0, args.presence_penalty, row);
  const double frequency = RealOr(0, args.frequency_penalty, row);
  const bool penalises = repetition != 1 || presence != 0 || frequency != 0;
  const Index length = penalises && args.history ? rt::Extent(*args.history, 1) : 0;
  const Index biases = args.bias ? rt::Extent(*args.bias, 1) : 0;
  std::vector<Edit> edits;
  if (length == 0 && biases == 0) return edits;
  const Index most = std::min(length + biases, rt::Extent(args.logits, 1));
  EditTable table(most);
  if (args.history && penalises) {
    const HostRow history(*args.history, row);
    const Index prompt_length = IntegerOr(0, args.prompt_length, row);
    std::vector<Index> counts(most);
    for (Index i = repetition != 1 ? 0 : prompt_length; i < length; ++i) {
      const Index token = history.Integer(i);
      if (token >= 0) counts[table.Find(token, edits)] += i >= prompt_length ? 1 : 0;
    }
    for (std::size_t i = 0; i < edits.size(); ++i) {
      const double penalty = presence + frequency * static_cast<double>(counts[i]);
      edits[i].repetition = repetition;
      // An infinite one would make NaN of a banned token.
      edits[i].penalty =
          counts[i] > 0 ? static_cast<float>(std::clamp<double>(penalty, -FLT_MAX, FLT_MAX)) : 0;
    }
  }
  if (args.bias_tokens && args.bias) {
    const HostRow tokens(*args.bias_tokens, row);
    const HostRow bias(*args.bias, row);
    for (Index i = 0; i < biases; ++i) {
      if (tokens.Integer(i) < 0) continue;
      const std::size_t place = table.Find(tokens.Integer(i), edits);
      edits[place].bias += static_cast<float>(std::min<double>(bias.Real(i), FLT_MAX));
    }
  }
  return edits;
}

}  // namespace infini::ops::sampling
