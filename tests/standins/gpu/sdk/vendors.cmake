# What each vendor's SDK calls things, where it keeps them, and what its devices allow.

set(GPU_VENDORS nvidia iluvatar metax moore hygon)

# Sets variables from pairs of a name and a value.
macro(_gpu_set)
  set(pairs ${ARGN})
  while(pairs)
    list(POP_FRONT pairs key value)
    set(${key} ${value})
  endwhile()
endmacro()

macro(gpu_vendor name)
  set(SDK ${PROJECT_BINARY_DIR}/sdk/${name})
  _gpu_set(rt cuda  RT CUDA  RUNTIME_HEADER cuda_runtime.h  runtime cudart  SDK_LIB ${SDK}/lib
    f16_header cuda_fp16.h  bf16_header cuda_bf16.h  bf16 __nv_bfloat16  bf16_intrinsics 1
    VERSION_MACRO CUDART_VERSION  visible_devices CUDA_VISIBLE_DEVICES  memory_type type
    warp_size 64  mask_bits 0  unbounded_threads 1024  shared_bytes 65536  opt_in_shared_bytes 65536
    multiprocessors 16  knows_pageable_memory true  hipHostMallocDefault OFF  optimization -O0)
  set(pinned_flags "")
  if("${name}" STREQUAL "nvidia")
    _gpu_set(compiler bin/nvcc  SDK_LIB ${SDK}/lib64  version 13000  architecture 80
      warp_size 32  mask_bits 32  shared_bytes 49152  opt_in_shared_bytes 101376  optimization -O1)
  elseif("${name}" STREQUAL "iluvatar")
    _gpu_set(compiler bin/clang++  SDK_LIB ${SDK}/lib64  version 10020  architecture 71
      shared_bytes 131072  opt_in_shared_bytes 131072  knows_pageable_memory false)
  elseif("${name}" STREQUAL "metax")
    _gpu_set(rt mc  RT MACA  RUNTIME_HEADER mcr/mc_runtime.h  runtime mcruntime
      compiler mxgpu_llvm/bin/mxcc  f16_header common/maca_fp16.h
      bf16_header common/maca_bfloat16.h  bf16 __maca_bfloat16  VERSION_MACRO MACART_VERSION
      version 1  architecture 100  visible_devices MACA_VISIBLE_DEVICES  mask_bits 64
      optimization -O1)
  elseif("${name}" STREQUAL "moore")
    _gpu_set(rt musa  RT MUSA  RUNTIME_HEADER musa_runtime.h  runtime musart  compiler bin/mcc
      f16_header musa_fp16.h  bf16_header musa_bf16.h  bf16 __mt_bfloat16
      VERSION_MACRO MUSART_VERSION  version 1  architecture 22  visible_devices MUSA_VISIBLE_DEVICES
      warp_size 128  mask_bits 32  shared_bytes 28672  opt_in_shared_bytes 28672)
  else()
    _gpu_set(rt hip  RT HIP  RUNTIME_HEADER hip/hip_runtime.h  runtime amdhip64  compiler bin/hipcc
      f16_header hip/hip_fp16.h  bf16_header hip/hip_bfloat16.h  bf16 hip_bfloat16
      bf16_intrinsics 0  VERSION_MACRO HIP_VERSION_MAJOR  version 5  architecture 90
      visible_devices HIP_VISIBLE_DEVICES  memory_type memoryType  unbounded_threads 256
      knows_pageable_memory false  hipHostMallocDefault ON)
  endif()

  _gpu_set(properties ${rt}DeviceProp  pointer_attributes ${rt}PointerAttributes
    allocate_pinned ${rt}MallocHost  free_pinned ${rt}FreeHost)
  if(rt MATCHES "^(mc|hip)$")
    _gpu_set(properties ${rt}DeviceProp_t  pointer_attributes ${rt}PointerAttribute_t)
  endif()
  if(rt STREQUAL "hip")
    _gpu_set(allocate_pinned hipHostMalloc  free_pinned hipHostFree  pinned_flags ", unsigned")
  endif()
endmacro()

# The target <vendor>_<name>, which is lib<name>.so in the SDK that gpu_vendor chose last.
function(gpu_library vendor name)
  add_library(${vendor}_${name} SHARED ${ARGN})
  set_target_properties(${vendor}_${name} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${SDK_LIB})
  target_include_directories(${vendor}_${name} SYSTEM PUBLIC ${SDK}/include)
  target_link_libraries(${vendor}_${name} PUBLIC standin_gpu)
  # These only pass calls on, and are built five times.
  target_compile_options(${vendor}_${name} PRIVATE -O0)
  # Or calls would reach the real libraries, which a CUDA build of PyTorch loads globally.
  target_link_options(${vendor}_${name} PRIVATE LINKER:--default-symver)
  add_dependencies(${vendor}_sdk ${vendor}_${name})
endfunction()
