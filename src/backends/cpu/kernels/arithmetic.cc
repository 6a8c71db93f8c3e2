#include <cmath>
#include <type_traits>

#include "backends/cpu/kernels/map.h"
#include "backends/cpu/kernels/registration.h"
#include "ops/args/abs.h"
#include "ops/args/add.h"
#include "ops/args/mul.h"
#include "ops/args/relu.h"

namespace infini::cpu {
namespace {

// Integers of either sign wrap as unsigned ones do; `1U *` stops a promotion to `int`.
void Add(const ops::AddArgs& args, rt::Launch& /*launch*/) {
  const auto add = [&]<typename T>(T, auto combine) {
    Map<T>(args.out, combine, args.input, args.other);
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
      using Real = std::conditional_t<sizeof(T) == 8, double, float>;
      const Real alpha = std::isnan(real) ? NAN : static_cast<Real>(real);
      add(T{}, [=](auto a, auto b) { return a + alpha * b; });
    }
  });
}

void Mul(const ops::MulArgs& args, rt::Launch& /*launch*/) {
  const auto multiply = [&]<typename T>(T, auto combine) {
    Map<T>(args.out, combine, args.input, args.other);
  };
  rt::VisitDataType(args.out.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, bool>) {
      multiply(std::uint8_t{}, [](auto a, auto b) { return a != 0 && b != 0; });
    } else if constexpr (std::is_integral_v<T>) {
      using Bits = std::make_unsigned_t<T>;
      multiply(Bits{}, [](Bits a, Bits b) { return static_cast<Bits>(1U * a * b); });
    } else {
      multiply(T{}, [](auto a, auto b) { return a * b; });
    }
  });
}

void RunAbs(const ops::AbsArgs& args, rt::Launch& /*launch*/) {
  rt::VisitDataType(args.out.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_unsigned_v<T>) {
      CopyTensor(args.input, args.out);
    } else if constexpr (std::is_integral_v<T>) {
      using Bits = std::make_unsigned_t<T>;
      Map<T>(
          args.out, [](T x) { return static_cast<T>(x < 0 ? 0U - static_cast<Bits>(x) : x); },
          args.input);
    } else if constexpr (kIsVectorized<T>) {
      Map<T>(args.out, [](Vec x) { return Abs(x); }, args.input);
    } else {
      Map<T>(args.out, [](T x) { return std::abs(x); }, args.input);
    }
  });
}

void Relu(const ops::ReluArgs& args, rt::Launch& /*launch*/) {
  rt::VisitDataType(args.out.dtype(), [&]<typename T>(T) {
    if constexpr (std::is_unsigned_v<T>) {
      CopyTensor(args.input, args.out);
    } else {
      Map<T>(args.out, []<typename V>(V x) { return x < 0 ? V{} : x; }, args.input);
    }
  });
}

const Registration<Add> kAdd;
const Registration<Mul> kMul;
const Registration<RunAbs> kAbs;
const Registration<Relu> kRelu;

}  // namespace
}  // namespace infini::cpu
