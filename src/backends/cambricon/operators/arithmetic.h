// CNNL's element-wise calls and reductions, on tensors of any layout.
#pragma once

#include "backends/cambricon/operators/steps.h"

namespace infini::cambricon {

// The dtype that CNNL computes `dtype` in: int32 for bool and the shorter integers.
DataType Widened(DataType dtype);

// These broadcast their inputs, which are native, to `out`. They return it.

// `a + alpha * b`.
Tensor Add(Steps& steps, const Tensor& a, const Tensor& b, Scalar alpha, const Tensor& out);
Tensor Mul(Steps& steps, const Tensor& a, const Tensor& b, const Tensor& out);
Tensor Less(Steps& steps, const Tensor& a, const Tensor& b, const Tensor& out);
Tensor Where(Steps& steps, const Tensor& condition, const Tensor& a, const Tensor& b,
             const Tensor& out);
// These take floats.
Tensor Abs(Steps& steps, const Tensor& x, const Tensor& out);
Tensor Rsqrt(Steps& steps, const Tensor& x, const Tensor& out);
Tensor Log(Steps& steps, const Tensor& x, const Tensor& out);
Tensor Activate(Steps& steps, cnnlActivationMode_t mode, const Tensor& x, const Tensor& out,
                bool approximate = false);

// Reduces each row of a dense matrix into a dense column. If that is int64, it gets the position of
// the result. `power` is for `CNNL_REDUCE_NORMP`.
Tensor Reduce(Steps& steps, cnnlReduceOp_t operation, const Tensor& rows, const Tensor& out,
              float power = 0);

}  // namespace infini::cambricon
