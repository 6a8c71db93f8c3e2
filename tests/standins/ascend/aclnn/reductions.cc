// Operators that work along axes: sums, maxima, sorting, softmax and norms.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "arguments.h"

namespace standin::aclnn {
namespace {

// No axes means all of them.
Reduction CheckReduction(Arguments& call, const Array& x, Shape axes, bool keep, const Array& out) {
  call.NeedWorkspace();
  if (axes.empty() || x.rank() == 0) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  return ReductionOver(x, axes, keep, out);
}

struct Norm {
  Array gamma, y, rstd;
  double epsilon;
};

Norm CheckNorm(Arguments& call, const Array& x, const Array& gamma, double epsilon,
               const aclTensor* y, const aclTensor* rstd) {
  call.NeedWorkspace();
  Norm norm{gamma, call.OutputLike(y, "y", x), call.Output(rstd, "rstd", Only(Type::kF32)),
            epsilon};
  Require(gamma.rank() >= 1 && gamma.rank() <= x.rank(), "gamma has 1 to x's number of axes");
  Shape shape = x.shape;
  RequireShape(gamma, "gamma", Shape(shape.end() - gamma.rank(), shape.end()));
  std::fill(shape.end() - gamma.rank(), shape.end(), 1);
  RequireShape(norm.rstd, "rstd", shape);
  return norm;
}

void Normalize(std::vector<double> values, const Norm& norm) {
  const auto gamma = Load<double>(norm.gamma);
  std::vector<double> rstd(norm.rstd.count());
  ForEachRow(values, norm.gamma.count(), [&](auto row, size_t number) {
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    rstd[number] = 1 / std::sqrt(squares / row.size() + norm.epsilon);
    for (size_t i = 0; i < row.size(); ++i) row[i] *= rstd[number] * gamma[i];
  });
  Store(values, norm.y);
  Store(rstd, norm.rstd);
}

}  // namespace
}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

aclnnStatus aclnnReduceSumGetWorkspaceSize(const aclTensor* self, const aclIntArray* dims,
                                           bool keep_dims, aclDataType dtype, aclTensor* out,
                                           uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kNumbersAndBool);
    const Array y = call.Output(out, "out", kNumbersAndBool & Only(ToType(dtype)));
    return [sum = CheckReduction(call, x, Axes(dims, x), keep_dims, y)] { Sum(sum); };
  });
}

aclnnStatus aclnnAmaxGetWorkspaceSize(const aclTensor* self, const aclIntArray* dims,
                                      bool keep_dims, aclTensor* out, uint64_t* size,
                                      aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kNumbersAndBool);
    const Array y = call.Output(out, "out", Only(x.type));
    const Reduction max = CheckReduction(call, x, Axes(dims, x), keep_dims, y);
    Require(max.length > 0, "a reduced axis is empty");
    return [max] { Max(max); };
  });
}

aclnnStatus aclnnArgMaxGetWorkspaceSize(const aclTensor* self, int64_t dim, bool keep_dim,
                                        aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kNumbers);
    const Array y = call.Output(out, "out", kIndices);
    return [max = CheckReduction(call, x, {Axis(dim, x)}, keep_dim, y)] { ArgMax(max); };
  });
}

aclnnStatus aclnnCumsumGetWorkspaceSize(const aclTensor* self, int64_t dim, aclDataType dtype,
                                        aclTensor* out, uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kNumbers);
    const Array y = call.Output(out, "out", kNumbers & Only(ToType(dtype)));
    RequireShape(y, "out", x.shape);
    RequireConvertible(x.type, y.type, "self");
    return [x, y, axis = Axis(dim, x)] { Cumsum(x, axis, y); };
  });
}

aclnnStatus aclnnSoftmaxGetWorkspaceSize(const aclTensor* self, int64_t dim, aclTensor* out,
                                         uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kReals);
    call.NeedWorkspace();
    const Array y = call.OutputLike(out, "out", x);
    return [x, y, axis = Axis(dim, x)] { Softmax(x, axis, y); };
  });
}

aclnnStatus aclnnSortGetWorkspaceSize(const aclTensor* self, bool stable, int64_t dim,
                                      bool descending, aclTensor* values, aclTensor* indices,
                                      uint64_t* size, aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kNumbersAndBool & ~Only(Type::kF64));
    const Array sorted = call.OutputLike(values, "values", x);
    const Array order = call.Output(indices, "indices", Only(Type::kI64));
    const int64_t axis = Axis(dim, x);
    Require(x.rank() > 0, "self must have an axis");
    Require(x.type != Type::kBF16 || x.shape[axis] != 1, "a bfloat16 axis cannot have length 1");
    RequireShape(order, "indices", x.shape);
    call.NeedWorkspace();
    return [=] { Sort(x, axis, stable, descending, sorted, order); };
  });
}

aclnnStatus aclnnRenormGetWorkspaceSize(const aclTensor* self, const aclScalar* p, int64_t dim,
                                        const aclScalar* max_norm, aclTensor* out, uint64_t* size,
                                        aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array x = call.Input(self, "self", kFloats);
    const Array y = call.OutputLike(out, "out", x);
    const double power = RealFor(x.type, Scalar(p, "p"));
    const double limit = RealFor(x.type, Scalar(max_norm, "max_norm"));
    Require(x.rank() >= 2, "self must have rank 2 or more");
    Require(power > 0 && limit >= 0, "p must be positive, and max_norm not negative");
    call.NeedWorkspace();
    return [=, axis = Axis(dim, x)] {
      for (int64_t i = 0; i < x.shape[axis]; ++i) {
        auto values = Load<double>(x.Narrow(axis, i, 1));
        double norm = 0;
        for (const double value : values) {
          norm = std::isinf(power) ? std::max(norm, std::fabs(value))
                                   : norm + std::pow(std::fabs(value), power);
        }
        if (!std::isinf(power)) norm = std::pow(norm, 1 / power);
        for (double& value : values) value *= norm > limit ? limit / (norm + 1e-7) : 1;
        Store(values, y.Narrow(axis, i, 1));
      }
    };
  });
}

aclnnStatus aclnnRmsNormGetWorkspaceSize(const aclTensor* x, const aclTensor* gamma, double epsilon,
                                         const aclTensor* y, const aclTensor* rstd, uint64_t* size,
                                         aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array input = call.Input(x, "x", kFloats);
    const Array weight = call.Input(gamma, "gamma", Only(input.type) | Only(Type::kF32));
    const Norm norm = CheckNorm(call, input, weight, epsilon, y, rstd);
    return [=] { Normalize(Load<double>(input), norm); };
  });
}

// The norm is of the sum as it is stored.
aclnnStatus aclnnInplaceAddRmsNormGetWorkspaceSize(aclTensor* x1, aclTensor* x2,
                                                   const aclTensor* gamma, double epsilon,
                                                   const aclTensor* rstd, uint64_t* size,
                                                   aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const Array a = call.Input(x1, "x1", kFloats);
    const Array b = call.OutputLike(x2, "x2", a);
    RequireContiguous(a, "x1");
    RequireContiguous(b, "x2");
    const Norm norm =
        CheckNorm(call, a, call.Input(gamma, "gamma", Only(a.type)), epsilon, x1, rstd);
    return [=] {
      auto values = Load<double>(a);
      const auto others = Load<double>(b);
      for (size_t i = 0; i < values.size(); ++i) values[i] += others[i];
      Store(values, b);
      Normalize(Load<double>(b), norm);
    };
  });
}
