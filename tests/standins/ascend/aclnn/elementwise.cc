// Operators whose every output element depends on one element of each input.
#include <algorithm>
#include <cmath>

#include "arguments.h"

namespace standin::aclnn {
namespace {

Type Promote(Type a, Type b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == Type::kF16 && high == Type::kBF16) return Type::kF32;
  if (low == Type::kI8 && high == Type::kU8) return Type::kI16;
  Require(low == high || ((Only(low) | Only(high)) & ~kNumbersAndBool) == 0,
          "uint16, uint32 and uint64 mix with no other type");
  return high;
}

// CANN computes in the promoted type of the inputs, and only then converts to the output's.
template <typename Number>
void StoreThrough(Type type, const std::vector<Number>& values, const Array& out) {
  if (type == out.type) return Store(values, out);
  Bytes bytes(values.size() * SizeOf(type));
  const Array rounded = Array::Dense(type, out.shape, bytes.data());
  Write(values, rounded);
  Copy(rounded, Mapped(out));
}

template <typename Number>
std::vector<Number> LoadAs(Type type, const Array& array, const Shape& shape) {
  if (type == array.type) return Load<Number>(array.Broadcast(shape));
  Bytes bytes(array.count() * SizeOf(type));
  const Array promoted = Array::Dense(type, array.shape, bytes.data());
  Copy(Mapped(array), promoted);
  return Read<Number>(promoted.Broadcast(shape));
}

struct Pair {
  Array self, other, out;
  Type type;
};

Pair CheckPair(Arguments& call, const aclTensor* self, const aclTensor* other, const aclTensor* out,
               Types types) {
  Pair pair{call.Input(self, "self", types), call.Input(other, "other", types),
            call.Output(out, "out", types), Type::kBool};
  pair.type = Promote(pair.self.type, pair.other.type);
  RequireShape(pair.out, "out", BroadcastShapes(pair.self.shape, pair.other.shape));
  return pair;
}

template <typename Number, typename Function>
void Combine(const Pair& pair, Type result, const Function& function) {
  auto values = LoadAs<Number>(pair.type, pair.self, pair.out.shape);
  const auto others = LoadAs<Number>(pair.type, pair.other, pair.out.shape);
  for (size_t i = 0; i < values.size(); ++i) values[i] = function(values[i], others[i]);
  StoreThrough(result, values, pair.out);
}

// Integers are combined unsigned, so that they wrap.
template <typename Function>
Work Arithmetic(const Pair& pair, const Value& scalar, Function function) {
  RequireConvertible(pair.type, pair.out.type, "the result");
  return [pair, real = RealFor(pair.type, scalar), whole = static_cast<uint64_t>(scalar.whole),
          function] {
    if (IsFloat(pair.type)) {
      Combine<double>(pair, pair.type, [&](double a, double b) { return function(a, b, real); });
    } else {
      Combine<uint64_t>(pair, pair.type,
                        [&](uint64_t a, uint64_t b) { return function(a, b, whole); });
    }
  };
}

template <typename Function>
Work Comparison(const Pair& pair, Function function) {
  return [=] {
    WithNumber(pair.type,
               [&]<typename Number>(Number) { Combine<Number>(pair, Type::kBool, function); });
  };
}

Work Map(Arguments& call, const aclTensor* self, const aclTensor* out, Types types,
         double (*real)(double), int64_t (*whole)(int64_t) = nullptr) {
  const Array x = call.Input(self, "self", types);
  const Array y = call.OutputLike(out, "out", x);
  return [=] { MapElements(x, y, real, whole); };
}

}  // namespace
}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

#define UNARY_OPERATOR(Name, Output, ...)                                                      \
  aclnnStatus aclnn##Name##GetWorkspaceSize(const aclTensor* self, Output out, uint64_t* size, \
                                            aclOpExecutor** executor) {                        \
    return Plan(__func__, size, executor,                                                      \
                [&](Arguments& call) { return Map(call, self, out, __VA_ARGS__); });           \
  }

UNARY_OPERATOR(Abs, aclTensor*, kNumbersAndBool, std::fabs, Magnitude)
UNARY_OPERATOR(
    Relu, const aclTensor*, kFloats | kIndices | Only(Type::kI8) | Only(Type::kU8),
    [](double x) { return x < 0 ? 0 : x; }, [](int64_t x) { return x < 0 ? 0 : x; })
UNARY_OPERATOR(Log, aclTensor*, kReals, std::log)
UNARY_OPERATOR(Rsqrt, aclTensor*, kReals, Rsqrt)
UNARY_OPERATOR(Sigmoid, aclTensor*, kReals, Sigmoid)
UNARY_OPERATOR(Silu, aclTensor*, kFloats, Silu)
UNARY_OPERATOR(Tanh, aclTensor*, kFloats, std::tanh)

aclnnStatus aclnnGeluV2GetWorkspaceSize(const aclTensor* self, int64_t approximate, aclTensor* out,
                                        uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    Require(approximate == 0 || approximate == 1, "approximate must be 0 or 1");
    return Map(call, self, out, kFloats, approximate == 0 ? Gelu : TanhGelu);
  });
}

aclnnStatus aclnnSwiGluGetWorkspaceSize(const aclTensor* x, int64_t dim, const aclTensor* out,
                                        uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array both = call.Input(x, "x", kFloats);
    const int64_t axis = Axis(dim, both);
    Require(both.rank() > 0 && both.shape[axis] % 2 == 0, "the axis must have an even length");
    const int64_t half = both.shape[axis] / 2;
    const Array y = call.OutputLike(out, "out", both.Narrow(axis, 0, half));
    RequireContiguous(both, "x");
    RequireContiguous(y, "out");
    return [=] {
      Combine<double>({both.Narrow(axis, 0, half), both.Narrow(axis, half, half), y, y.type},
                      y.type, [](double gate, double up) { return Silu(gate) * up; });
    };
  });
}

aclnnStatus aclnnAddGetWorkspaceSize(const aclTensor* self, const aclTensor* other,
                                     const aclScalar* alpha, aclTensor* out, uint64_t* size,
                                     aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    const Pair pair = CheckPair(call, self, other, out, kNumbersAndBool);
    const Value& factor = Scalar(alpha, "alpha");
    RequireConvertible(factor.type, pair.type == Type::kBool ? Type::kI64 : pair.type, "alpha");
    return Arithmetic(pair, factor, [](auto a, auto b, auto times) { return a + b * times; });
  });
}

aclnnStatus aclnnMulGetWorkspaceSize(const aclTensor* self, const aclTensor* other, aclTensor* out,
                                     uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    return Arithmetic(CheckPair(call, self, other, out, kNumbersAndBool), {},
                      [](auto a, auto b, auto) { return a * b; });
  });
}

aclnnStatus aclnnMulsGetWorkspaceSize(const aclTensor* self, const aclScalar* other, aclTensor* out,
                                      uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    Pair pair = CheckPair(call, self, self, out, kNumbersAndBool);
    const Value& factor = Scalar(other, "other");
    // A scalar widens the result only if it is of a higher kind.
    if (IsFloat(factor.type) && !IsFloat(pair.type)) pair.type = Type::kF32;
    if (pair.type == Type::kBool) pair.type = factor.type;
    return Arithmetic(pair, factor, [](auto a, auto, auto times) { return a * times; });
  });
}

aclnnStatus aclnnLtTensorGetWorkspaceSize(const aclTensor* self, const aclTensor* other,
                                          aclTensor* out, uint64_t* size,
                                          aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    return Comparison(CheckPair(call, self, other, out, kAnyType), std::less());
  });
}

aclnnStatus aclnnEqTensorGetWorkspaceSize(const aclTensor* self, const aclTensor* other,
                                          aclTensor* out, uint64_t* size,
                                          aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    return Comparison(CheckPair(call, self, other, out, kNumbersAndBool), std::equal_to());
  });
}

aclnnStatus aclnnSWhereGetWorkspaceSize(const aclTensor* condition, const aclTensor* self,
                                        const aclTensor* other, aclTensor* out, uint64_t* size,
                                        aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array mask = call.Input(condition, "condition", Only(Type::kBool) | Only(Type::kU8));
    const Array a = call.Input(self, "self", kAnyType);
    const Array b = call.Input(other, "other", kAnyType);
    const Pair pair{a, b, call.Output(out, "out", kAnyType), Promote(a.type, b.type)};
    RequireShape(pair.out, "out", BroadcastShapes(mask.shape, BroadcastShapes(a.shape, b.shape)));
    return [=] {
      const Bytes chosen = Packed(Mapped(mask).Broadcast(pair.out.shape));
      size_t i = 0;
      WithNumber(pair.type, [&]<typename Number>(Number) {
        Combine<Number>(pair, pair.type,
                        [&](Number x, Number y) { return chosen[i++] != std::byte{} ? x : y; });
      });
    };
  });
}

aclnnStatus aclnnClampGetWorkspaceSize(const aclTensor* self, const aclScalar* min,
                                       const aclScalar* max, aclTensor* out, uint64_t* size,
                                       aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    Require(min != nullptr || max != nullptr, "min and max are both null", kNullArgument);
    const Array x = call.Input(self, "self", kNumbers);
    const Array y = call.OutputLike(out, "out", x);
    const auto bound = [&](const aclScalar* scalar, const char* name, const Value& none) {
      if (scalar == nullptr) return none;
      RequireConvertible(Scalar(scalar, name).type, x.type, name);
      return scalar->value;
    };
    const Value low = bound(min, "min", {x.type, -HUGE_VAL, INT64_MIN});
    const Value high = bound(max, "max", {x.type, HUGE_VAL, INT64_MAX});
    return [=] { Clamp(x, low, high, y); };
  });
}
