// The kernels' entry points. CANN's scripts read these signatures as text to write the launchers,
// so they hold only addresses and plain numbers.
#include "kernel_operator.h"
#include "row_normalizer.h"

extern "C" __global__ __aicore__ void infini_rms_norm(GM_ADDR input, GM_ADDR out, GM_ADDR weight,
                                                      int64_t input_stride, int64_t out_stride,
                                                      int64_t rows, int64_t length,
                                                      int32_t element_type, int32_t weight_type,
                                                      float inverse_length, float eps) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  const infini::ascend::device::Normalization job{
      {input, input_stride}, {nullptr, 0}, {out, out_stride}, weight, weight_type, rows, length,
      inverse_length,        eps};
  infini::ascend::device::Normalize<false>(job, element_type);
}

extern "C" __global__ __aicore__ void infini_fused_add_rms_norm(
    GM_ADDR input, GM_ADDR residual, GM_ADDR weight, int64_t input_stride, int64_t residual_stride,
    int64_t rows, int64_t length, int32_t element_type, int32_t weight_type, float inverse_length,
    float eps) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  const infini::ascend::device::Normalization job{{input, input_stride},
                                                  {residual, residual_stride},
                                                  {input, input_stride},
                                                  weight,
                                                  weight_type,
                                                  rows,
                                                  length,
                                                  inverse_length,
                                                  eps};
  infini::ascend::device::Normalize<true>(job, element_type);
}
