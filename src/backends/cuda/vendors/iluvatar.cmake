infini_gpu_find_sdk(NAME CoreX COMPILER bin/clang++ HEADER cuda_runtime.h
  VARIABLES COREX_HOME COREX_SDK_DIR DEFAULTS /usr/local/corex)
infini_gpu_choose_architectures(DEFAULT ivcore11)

list(TRANSFORM architectures PREPEND --cuda-gpu-arch= OUTPUT_VARIABLE flags)
# `-x cuda` can crash this compiler, except for the first chip, which needs it.
if(architectures STREQUAL "ivcore10")
  list(PREPEND flags -x cuda)
else()
  list(PREPEND flags -x ivcore)
endif()
list(APPEND flags --cuda-path=${root} -fPIC -fvisibility=hidden)

set(runtime cudart)
set(blas cublas)
set(ccl nccl)
set(ccl_header nccl.h)
set(ccl_name NCCL)
set(ccl_option WITH_NCCL)
