if(CMAKE_CUDA_COMPILER MATCHES "^(.*)/bin/nvcc$")
  set(CUDAToolkit_ROOT ${CMAKE_MATCH_1})
endif()
find_program(nvcc_on_path nvcc NO_CACHE)
if(nvcc_on_path MATCHES "^(.*)/bin/nvcc$")
  set(toolkit_on_path ${CMAKE_MATCH_1})
endif()
infini_gpu_find_sdk(NAME "the CUDA toolkit" COMPILER bin/nvcc HEADER cuda_runtime.h
  VARIABLES CUDAToolkit_ROOT CUDA_HOME CUDA_PATH DEFAULTS ${toolkit_on_path} /usr/local/cuda)

# CMake's own option and variable come first, with their meaning.
set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}" CACHE STRING "The architectures to build for")
set(architectures ${CMAKE_CUDA_ARCHITECTURES})
if(NOT architectures OR architectures STREQUAL "native")
  infini_gpu_choose_architectures(QUERY nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    PATTERN "[0-9]+\\.[0-9]\n" DEFAULT 80 90)
  list(TRANSFORM architectures REPLACE "[.\n]|^sm_" "")
endif()

set(flags -Xcompiler=-fPIC,-fvisibility=hidden --expt-relaxed-constexpr)
foreach(architecture IN LISTS architectures)
  if(architecture MATCHES "^all(-major)?$")
    list(APPEND flags -arch=${architecture})
  elseif(architecture MATCHES "^([0-9]+[af]?)(-real|-virtual)?$")
    set(number ${CMAKE_MATCH_1})
    if(NOT CMAKE_MATCH_2 STREQUAL "-virtual")
      list(APPEND flags -gencode=arch=compute_${number},code=sm_${number})
    endif()
    if(NOT CMAKE_MATCH_2 STREQUAL "-real")
      list(APPEND flags -gencode=arch=compute_${number},code=compute_${number})
    endif()
  else()
    message(FATAL_ERROR "CMAKE_CUDA_ARCHITECTURES has '${architecture}'; expected numbers such as "
      "80 or 90-real, or native, all or all-major.")
  endif()
endforeach()
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND flags -ccbin=${CMAKE_CUDA_HOST_COMPILER})
endif()

set(runtime cudart)
set(blas cublas)
set(ccl nccl)
set(ccl_header nccl.h)
set(ccl_name NCCL)
set(ccl_option WITH_NCCL)
set(ccl_roots ${NCCL_ROOT} $ENV{NCCL_ROOT} $ENV{NCCL_HOME})
set(ccl_may_be_apart ON)

# NVIDIA's wheels have only these names.
set(nccl_soname libnccl.so.2)
if(EXISTS ${includes}/cuda_runtime_api.h)
  file(STRINGS ${includes}/cuda_runtime_api.h version REGEX "^#define +CUDART_VERSION ")
  string(REGEX REPLACE ".* ([0-9]+)[0-9][0-9][0-9].*" "\\1" major "${version}")
  set(cudart_soname libcudart.so.${major})
  set(cublas_soname libcublas.so.${major})
endif()

# An isolated build leaves the environment's own folder out of `sys.path`.
execute_process(COMMAND ${Python_EXECUTABLE} -c
  "import sys, sysconfig; print(*filter(None, sys.path), sysconfig.get_path('platlib'), sep=';')"
  OUTPUT_VARIABLE sites OUTPUT_STRIP_TRAILING_WHITESPACE)
foreach(package cu13 cuda_runtime cublas nccl)
  list(TRANSFORM sites APPEND /nvidia/${package} OUTPUT_VARIABLE folders)
  list(APPEND wheels ${folders})
  # A process holds one library of each name, and PyTorch needs the ones that pip installed with it.
  list(APPEND run_path $ORIGIN/../../../nvidia/${package}/lib)
endforeach()
