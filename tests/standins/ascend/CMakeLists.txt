# Lays out a stand-in for a CANN installation in CANN_ROOT: the real ACL and HCCL headers, and
# libraries that compute on the CPU.
cmake_minimum_required(VERSION 3.22)
project(AscendStandin LANGUAGES CXX)

set(TORCH_NPU_DIR "" CACHE PATH "The torch_npu folder of an unpacked torch-npu wheel")
set(CANN_ROOT ${PROJECT_BINARY_DIR}/cann)

# The wheel's hccl.h includes its neighbours by their paths in the wheel.
foreach(part acl hccl)
  set(headers third_party/${part}/inc)
  file(COPY ${TORCH_NPU_DIR}/include/${headers}/${part} DESTINATION ${CANN_ROOT}/include)
  file(MAKE_DIRECTORY ${CANN_ROOT}/include/${headers})
  file(CREATE_LINK ${CANN_ROOT}/include/${part} ${CANN_ROOT}/include/${headers}/${part} SYMBOLIC)
endforeach()

include(../core/sdk.cmake)
standin_lay_out_sdk(${CANN_ROOT})
