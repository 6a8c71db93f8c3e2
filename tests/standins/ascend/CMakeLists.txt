# Lays out a stand-in for a CANN installation in CANN_ROOT: the real ACL and HCCL headers, and
# libraries that compute on the CPU.
cmake_minimum_required(VERSION 3.22)
project(AscendStandin LANGUAGES CXX)

set(TORCH_NPU_DIR "" CACHE PATH "The torch_npu folder of an unpacked torch-npu wheel")
set(STANDIN_OPTIMIZATION -O1 CACHE STRING "-O0 builds faster, for runs that compute little")
set(CANN_ROOT ${PROJECT_BINARY_DIR}/cann)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CANN_ROOT}/lib64)
# As with CANN, the libraries are found only through LD_LIBRARY_PATH.
set(CMAKE_SKIP_RPATH ON)
add_compile_options(${STANDIN_OPTIMIZATION} -Wall -Wextra)

# The wheel's hccl.h includes its neighbours by their paths in the wheel.
foreach(part acl hccl)
  set(headers third_party/${part}/inc)
  file(COPY ${TORCH_NPU_DIR}/include/${headers}/${part} DESTINATION ${CANN_ROOT}/include)
  file(MAKE_DIRECTORY ${CANN_ROOT}/include/${headers})
  file(CREATE_LINK ${CANN_ROOT}/include/${part} ${CANN_ROOT}/include/${headers}/${part} SYMBOLIC)
endforeach()
include_directories(SYSTEM ${CANN_ROOT}/include)

add_subdirectory(../core core)
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
