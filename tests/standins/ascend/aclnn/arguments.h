// The first phase of an operator: checks of its arguments, and the work that they describe.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "aclnn_operators.h"
#include "descriptors.h"
#include "standin/loops.h"
#include "standin/operands.h"

namespace standin::aclnn {

void Require(bool holds, const char* expectation, aclnnStatus code = kInvalidArgument);
// A float does not convert to an integer, and nothing else to a bool.
void RequireConvertible(Type from, Type to, const char* name);
int64_t Axis(int64_t dim, const Array& array);
// Distinct axes, in ascending order.
Shape Axes(const aclIntArray* dims, const Array& array);
const Value& Scalar(const aclScalar* scalar, const char* name);
const aclTensor* SoleMember(const aclTensorList* list, const char* name);
// Kernels get their scalars in f32 unless they compute in f64.
double RealFor(Type type, const Value& scalar);

class Arguments {
 public:
  // The data of these arrays is a device address.
  Array Input(const aclTensor* tensor, const char* name, Types types);
  Array Output(const aclTensor* tensor, const char* name, Types types);
  Array OutputLike(const aclTensor* tensor, const char* name, const Array& model);

  // Any operator with a strided operand gets a workspace without asking, as in CANN.
  void NeedWorkspace(uint64_t extra = 0) {
    workspace_ = true;
    extra_ = extra;
  }

 private:
  friend aclnnStatus Plan(const char*, uint64_t*, aclOpExecutor**,
                          const std::function<Work(Arguments&)>&);

  Array Check(const aclTensor* tensor, const char* name, Types types);

  std::vector<Use> tensors_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
  bool workspace_ = false;
  uint64_t extra_ = 0;
};

// Runs `check`, and wraps the work that it returns in an executor.
aclnnStatus Plan(const char* function, uint64_t* size, aclOpExecutor** executor,
                 const std::function<Work(Arguments&)>& check);

}  // namespace standin::aclnn
