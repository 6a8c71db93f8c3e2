// The first phase of an operator: checks of its arguments, and the work that they describe.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "aclnn_operators.h"
#include "descriptors.h"
#include "standin/array.h"

namespace standin::aclnn {

using Types = uint32_t;
constexpr Types Only(Type type) { return 1U << static_cast<int>(type); }

inline constexpr Types kHalves = Only(Type::kF16) | Only(Type::kBF16);
inline constexpr Types kFloats = kHalves | Only(Type::kF32);
inline constexpr Types kReals = kFloats | Only(Type::kF64);
inline constexpr Types kIndices = Only(Type::kI32) | Only(Type::kI64);
inline constexpr Types kNumbers =
    kReals | kIndices | Only(Type::kI8) | Only(Type::kU8) | Only(Type::kI16);
inline constexpr Types kNumbersAndBool = kNumbers | Only(Type::kBool);
inline constexpr Types kAnyType = ~Types{0};

// These throw a Refusal.
void Require(bool holds, const char* expectation, aclnnStatus code = kInvalidArgument);
void RequireShape(const Array& array, const char* name, const Shape& shape);
void RequireContiguous(const Array& array, const char* name);
// For operators that read elements other than the one that they write.
void RequireApart(const Array& output, const Array& input);
// A float does not convert to an integer, and nothing else to a bool.
void RequireConvertible(Type from, Type to, const char* name);
int64_t Axis(int64_t dim, const Array& array);
// Distinct axes, in ascending order.
Shape Axes(const aclIntArray* dims, const Array& array);
Shape BroadcastShapes(const Shape& a, const Shape& b);
const Value& Scalar(const aclScalar* scalar, const char* name);
// Kernels get their scalars in f32 unless they compute in f64.
double RealFor(Type type, const Value& scalar);

class Arguments {
 public:
  // The data of these arrays is a device address.
  Array Input(const aclTensor* tensor, const char* name, Types types);
  Array Output(const aclTensor* tensor, const char* name, Types types);
  Array OutputLike(const aclTensor* tensor, const char* name, const Array& model);

  // Any operator with a strided operand gets a workspace without asking, as in CANN.
  void NeedWorkspace() { workspace_ = true; }

 private:
  friend aclnnStatus Plan(const char*, uint64_t*, aclOpExecutor**,
                          const std::function<Work(Arguments&)>&);

  Array Check(const aclTensor* tensor, const char* name, Types types);

  std::vector<Use> tensors_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
  bool workspace_ = false;
};

// Runs `check`, and wraps the work that it returns in an executor.
aclnnStatus Plan(const char* function, uint64_t* size, aclOpExecutor** executor,
                 const std::function<Work(Arguments&)>& check);

// The rest is for work, which runs on the stream.

// Records a fault and abandons the work: CANN does not check this, and would go wrong silently.
void Expect(bool holds, const char* expectation);
// The array as the host can reach it. A fault if its memory has been freed.
Array Mapped(Array array);

template <typename Number>
std::vector<Number> Load(const Array& array) {
  return Read<Number>(Mapped(array));
}

template <typename Number>
void Store(const std::vector<Number>& values, const Array& array) {
  Write(values, Mapped(array));
}

}  // namespace standin::aclnn
