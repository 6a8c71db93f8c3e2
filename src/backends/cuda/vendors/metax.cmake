infini_gpu_find_sdk(NAME MACA COMPILER mxgpu_llvm/bin/mxcc HEADER mcr/mc_runtime.h
  VARIABLES MACA_PATH DEFAULTS /opt/maca)
infini_gpu_choose_architectures()

list(TRANSFORM architectures PREPEND --offload-arch= OUTPUT_VARIABLE flags)
list(PREPEND flags -x maca --maca-path=${root} -fPIC -fvisibility=hidden)
if(NOT architectures)
  set(architectures default)
endif()
# Its headers include each other without their folders.
list(APPEND includes ${root}/include/mcr ${root}/include/common ${root}/include/mcblas)

set(runtime mcruntime)
set(blas mcblas)
set(ccl mccl)
set(ccl_header mccl.h)
set(ccl_name MCCL)
set(ccl_option WITH_MCCL)
