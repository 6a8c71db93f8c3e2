# Each vendor's runtime library, headers and compiler.
find_package(Python3 REQUIRED)

set(errors InvalidValue=1 MemoryAllocation=2 InvalidConfiguration=9 InsufficientDriver=35
  NoDevice=100 InvalidDevice=101 InvalidResourceHandle=400 IllegalState=401 NotReady=600
  IllegalAddress=700 LaunchOutOfResources=701 LaunchFailure=719 NotSupported=801
  StreamCaptureUnsupported=900 StreamCaptureInvalidated=901 StreamCaptureUnjoined=904
  StreamCaptureIsolation=905 StreamCaptureImplicit=906 CapturedEvent=907
  StreamCaptureWrongThread=908 Unknown=999)

function(_write_half_header header type word format has_intrinsics)
  string(COMPARE EQUAL ${type} __nv_bfloat16 __CUDA_BF16_TYPES_EXIST__)
  configure_file(half.h.in ${SDK}/include/${header} @ONLY)
endfunction()

foreach(vendor IN LISTS GPU_VENDORS)
  gpu_vendor(${vendor})
  set(error "([A-Za-z]+)=([0-9]+);?")
  string(REGEX REPLACE "${error}" "  ${rt}Error\\1 = \\2,\n" error_constants "${errors}")
  string(REGEX REPLACE "${error}" "    case \\2: return \"${rt}Error\\1\";\n" error_names
    "${errors}")
  configure_file(runtime.h.in ${SDK}/include/${RUNTIME_HEADER} @ONLY)
  configure_file(runtime.cc.in ${vendor}.cc @ONLY)
  _write_half_header(${f16_header} __half half F16 1)
  _write_half_header(${bf16_header} ${bf16} bfloat16 Bf16 ${bf16_intrinsics})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/standin ${SDK}/include/standin SYMBOLIC)
  gpu_library(${vendor} ${runtime} ${CMAKE_CURRENT_BINARY_DIR}/${vendor}.cc)

  file(CONFIGURE OUTPUT ${SDK}/${compiler} @ONLY CONTENT [[#!/bin/sh
exec "@Python3_EXECUTABLE@" -B "@PROJECT_SOURCE_DIR@/compiler/main.py" @vendor@ "@SDK@" \
  "@CMAKE_CXX_COMPILER@" @optimization@ "$@"
]])
  file(CHMOD ${SDK}/${compiler} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endforeach()
