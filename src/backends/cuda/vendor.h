// The one vendor that this library is built for. The build names it, since the compilers' own
// macros do not tell them apart: every CUDA adapter defines `__CUDACC__`.
//
// A vendor's header gives:
//   GPU_API(Malloc)             the runtime's functions, types and constants
//   GPU_BLAS(Create)            the same for the BLAS, after `#include GPU_BLAS_HEADER`
//   GPU_BLAS_CONSTANT(OP_N)     its upper-case constants
//   GPU_BLAS_F32, _F16, _BF16   its data types, and GPU_BLAS_COMPUTE_F32 and GPU_BLAS_ALGORITHM
//   GPU_BLAS_IS_CUBLAS          if it has NVIDIA's workspace, math modes and int8 products
//   GPU_BLAS_NO_MEMORY          the status of a failed allocation
//   GPU_BLAS_SUMS_F16_IN_F16    if f16 is summed in f32 only for a result in f32
//   GPU_CCL(AllReduce)          the collectives, after `#include GPU_CCL_HEADER`
//   GPU_HAS_F64                 whether device code may use `double`
//   GPU_HAS_MEMORY_POOLS        whether every release of the runtime has MallocAsync
//   GPU_SET_DEVICE_OPENS_IT     if SetDevice makes a context at once, as from CUDA 12 on
//   kOldestWithBFloat16         the first compute capability whose BLAS has that type
//   kPlatform, kEvidence, and the few types and calls whose names follow no pattern
// and in device files (INFINI_GPU_DEVICE_FILE):
//   Half, BFloat16              made from and cast to `float` with `static_cast`
//   GPU_SHUFFLE_XOR(v, mask), GPU_SHUFFLE(v, lane)
//                               within a group of 32 lanes; the whole hardware warp must call them
#pragma once

#if defined(INFINI_GPU_NVIDIA)
#include "backends/cuda/vendors/nvidia.h"
#elif defined(INFINI_GPU_ILUVATAR)
#include "backends/cuda/vendors/iluvatar.h"
#elif defined(INFINI_GPU_METAX)
#include "backends/cuda/vendors/metax.h"
#elif defined(INFINI_GPU_MOORE)
#include "backends/cuda/vendors/moore.h"
#elif defined(INFINI_GPU_HYGON)
#include "backends/cuda/vendors/hygon.h"
#else
#error "The build must define INFINI_GPU_<VENDOR>."
#endif

namespace infini::gpu {

using Status = GPU_API(Error_t);
using Stream = GPU_API(Stream_t);

}  // namespace infini::gpu
