#include <type_traits>

#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"

namespace infini::cpu {
namespace {

// `combine` takes two vectors for a float dtype, and two values otherwise.
template <typename T, typename Combine>
void Binary(const Tensor& a, const Tensor& b, const Tensor& out, Combine combine) {
  ForEachRun(out, {&a, &b}, [=](const Run& run) {
    const auto* x = static_cast<const T*>(run.in[0]);
    const auto* y = static_cast<const T*>(run.in[1]);
    auto* z = static_cast<T*>(run.out);
    if constexpr (kIsVectorized<T>) {
      ForEachVector(run.count, [=](Index i, auto lanes) {
        lanes.Store(z + i, combine(lanes.Load(x + i), lanes.Load(y + i)));
      });
    } else {
      for (Index i = 0, count = run.count; i < count; ++i) z[i] = combine(x[i], y[i]);
    }
  });
}

// Integers of either sign wrap as unsigned ones do; `1U *` stops a promotion to `int`.
void Add(const ops::AddArgs& args, rt::Launch& /*launch*/) {
  const auto add = [&]<typename T>(T, auto combine) {
    Binary<T>(args.input, args.other, args.out, combine);
  };
  const double real = args.alpha.real();
  rt::VisitDataType(args.out.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, bool>) {
      add(std::uint8_t{}, [=](auto a, auto b) { return a != 0 || (real != 0 && b != 0); });
    } else if constexpr (std::is_integral_v<T>) {
      using Bits = std::make_unsigned_t<T>;
      const auto alpha = static_cast<Bits>(args.alpha.is_integer() ? args.alpha.integer()
                                                                   : static_cast<Index>(real));
      add(Bits{}, [=](Bits a, Bits b) { return static_cast<Bits>(a + 1U * alpha * b); });
    } else {
      const auto alpha = static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(real);
      add(T{}, [=](auto a, auto b) { return a + alpha * b; });
    }
  });
}

const Registration<Add> kAdd;

}  // namespace
}  // namespace infini::cpu
