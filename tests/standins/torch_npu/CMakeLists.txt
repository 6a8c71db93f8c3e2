# Lays out a stand-in for the torch_npu package in the build folder. It runs on the real libtorch in
# TORCH_FOLDER, over the CANN stand-in in CANN_ROOT.
cmake_minimum_required(VERSION 3.22)
project(TorchNpuStandIn CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(package ${PROJECT_BINARY_DIR}/torch_npu)
file(CONFIGURE OUTPUT ${package}/__init__.py CONTENT "")
file(MAKE_DIRECTORY ${package}/include/third_party/acl)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include/torch_npu ${package}/include/torch_npu SYMBOLIC)
file(CREATE_LINK ${CANN_ROOT}/include ${package}/include/third_party/acl/inc SYMBOLIC)

add_library(torch_npu SHARED torch_npu.cc)
set_target_properties(torch_npu PROPERTIES CXX_STANDARD 20 LIBRARY_OUTPUT_DIRECTORY ${package}/lib)
target_compile_options(torch_npu PRIVATE -Wall -Wextra)
target_include_directories(torch_npu PRIVATE include)
target_include_directories(torch_npu SYSTEM PRIVATE ${TORCH_FOLDER}/include ${CANN_ROOT}/include)
target_link_directories(torch_npu PRIVATE ${TORCH_FOLDER}/lib ${CANN_ROOT}/lib64)
target_link_libraries(torch_npu PRIVATE torch_cpu c10 opapi_math nnopbase ascendcl)
