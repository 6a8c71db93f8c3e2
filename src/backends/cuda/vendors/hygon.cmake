infini_gpu_find_sdk(NAME DTK COMPILER bin/hipcc HEADER hip/hip_runtime.h
  VARIABLES DTK_ROOT ROCM_PATH DEFAULTS /opt/dtk)
infini_gpu_choose_architectures(QUERY ${root}/bin/rocminfo PATTERN "gfx[0-9][0-9a-f][0-9a-f]+"
  DEFAULT gfx906 gfx928 gfx936)

list(TRANSFORM architectures PREPEND --offload-arch= OUTPUT_VARIABLE flags)
list(PREPEND flags -x hip -fPIC -fvisibility=hidden)
# The host compiler does not know which of HIP's two platforms is meant.
list(APPEND definitions __HIP_PLATFORM_AMD__)

set(runtime amdhip64)
set(blas hipblas)
set(ccl rccl)
set(ccl_header rccl/rccl.h)
set(ccl_name RCCL)
set(ccl_option WITH_NCCL)
