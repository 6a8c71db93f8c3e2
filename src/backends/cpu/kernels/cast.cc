#include "ops/args/cast.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "ops/args/copy.h"

namespace infini::cpu {
namespace {

// Every value of `T` fits in this type, so going through it rounds only once, and two short
// lists of loops serve every pair of dtypes.
template <typename T>
using Wide = std::conditional_t<
    std::is_integral_v<T>,
    std::conditional_t<std::is_same_v<T, std::uint64_t>, std::uint64_t, std::int64_t>,
    std::conditional_t<std::is_same_v<T, double>, double, float>>;

// Out of range, where C++ leaves the result open, this gives what PyTorch does on x86-64.
template <typename To, typename From>
To TruncateToInteger(From value) {
  if constexpr (std::is_same_v<To, std::uint64_t>) {
    if (value >= 0x1p63) return value < 0x1p64 ? static_cast<To>(value) : 0;
  }
  constexpr bool kThrough32Bits = std::is_signed_v<To> ? sizeof(To) <= 4 : sizeof(To) == 2;
  using Through = std::conditional_t<kThrough32Bits, std::int32_t, std::int64_t>;
  constexpr Through kLowest = std::numeric_limits<Through>::min();
  const bool fits = value >= static_cast<From>(kLowest) && value < -static_cast<From>(kLowest);
  return static_cast<To>(fits ? static_cast<Through>(value) : kLowest);
}

// Keeps, in the last bit, whether anything was dropped, so that a second rounding comes out as a
// single one would.
float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t overshot = std::abs(nearest) > std::abs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(nearest) - overshot) | 1U);
}

template <typename To, typename From>
[[gnu::noinline]] void StoreWide(const From* from, void* out, Index count) {
  auto* to = static_cast<To*>(out);
  for (Index i = 0; i < count; ++i) {
    if constexpr (rt::kIsHalf<To> && std::is_same_v<From, double>) {
      to[i] = To(RoundToOdd(from[i]));
    } else if constexpr (rt::kIsHalf<To>) {
      // PyTorch rounds an integer to f32 first, too.
      to[i] = To(static_cast<float>(from[i]));
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                         !std::is_same_v<To, bool>) {
      to[i] = TruncateToInteger<To>(from[i]);
    } else {
      to[i] = static_cast<To>(from[i]);
    }
  }
}

template <typename From>
void ConvertRun(const Run& run, DataType dtype) {
  constexpr Index kPiece = 256;
  const auto* from = static_cast<const Stored<From>*>(run.in[0]);
  for (Index start = 0; start < run.count; start += kPiece) {
    const Index count = std::min(kPiece, run.count - start);
    Wide<From> wide[kPiece];
    for (Index i = 0; i < count; ++i) {
      wide[i] = static_cast<Wide<From>>(static_cast<From>(from[start + i]));
    }
    rt::VisitDataType(dtype, [&]<typename To>(To) {
      StoreWide<To>(wide, static_cast<To*>(run.out) + start, count);
    });
  }
}

template <typename From, typename To>
void ConvertFloats(const Run& run) {
  const auto* from = static_cast<const From*>(run.in[0]);
  auto* to = static_cast<To*>(run.out);
  ForEachVector(run.count, [=](Index i, auto lanes) { lanes.Store(to + i, lanes.Load(from + i)); });
}

void Cast(const ops::CastArgs& args, rt::Launch& /*launch*/) { CopyTensor(args.input, args.out); }
void Copy(const ops::CopyArgs& args, rt::Launch& /*launch*/) { CopyTensor(args.src, args.out); }

const Registration<Cast> kCast;
const Registration<Copy> kCopy;

}  // namespace

void CopyTensor(const Tensor& from, const Tensor& out) {
  ForEachRun(out, {&from}, [&](const Run& run) {
    if (from.dtype() == out.dtype()) {
      CopyElements(run.in[0], 1, run.out, 1, run.count, out.element_size());
    } else if (rt::IsFloat(from.dtype()) && rt::IsFloat(out.dtype())) {
      rt::VisitFloat(from.dtype(), [&]<typename From>(From) {
        rt::VisitFloat(out.dtype(), [&]<typename To>(To) { ConvertFloats<From, To>(run); });
      });
    } else {
      rt::VisitDataType(from.dtype(),
                        [&]<typename From>(From) { ConvertRun<From>(run, out.dtype()); });
    }
  });
}

}  // namespace infini::cpu
