# Builds src/backends/torch/streams unchanged, without the rest of the project: against the package
# installed in INFINI_PREFIX, the headers in torch_folder, and the torch_npu that torch_python finds.
cmake_minimum_required(VERSION 3.22)
project(AtenAdapter CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
cmake_path(SET sources NORMALIZE ${PROJECT_SOURCE_DIR}/../../../src)

# Spares the configuration's probe, but not the adapter, a header that includes all of ATen.
set(light ${PROJECT_BINARY_DIR}/light)
file(CONFIGURE OUTPUT ${light}/torch_npu/csrc/aten/NPUNativeFunctions.h CONTENT "")
set(CMAKE_TRY_COMPILE_CONFIGURATION Probe)
set(CMAKE_CXX_FLAGS_PROBE "-iquote \"${light}\"")

add_library(infini_torch INTERFACE)
target_include_directories(infini_torch SYSTEM INTERFACE ${torch_folder}/include)
target_link_directories(infini_torch INTERFACE ${TORCH_LIBRARIES})
target_link_libraries(infini_torch INTERFACE torch_cpu c10)
target_link_options(infini_torch INTERFACE LINKER:--no-undefined)

function(infini_add_loadable name)
  add_library(infini-${name} SHARED ${ARGN})
  set_target_properties(infini-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_definitions(infini-${name} PRIVATE INFINI_VERSION="${INFINI_VERSION}")
  target_compile_options(infini-${name} PRIVATE -Wall -Wextra -Werror)
  target_include_directories(infini-${name} PRIVATE ${sources} ${INFINI_PREFIX}/include)
  target_link_libraries(infini-${name} PRIVATE ${INFINI_PREFIX}/lib/libinfinirt-stack.so.1)
endfunction()

add_subdirectory(${sources}/backends/torch/streams streams)
