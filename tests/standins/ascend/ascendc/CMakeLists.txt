# AscendC: its header and CMake module, and the libruntime.so that a kernel archive needs.
set(tikcpp ${CANN_ROOT}/tools/tikcpp)
foreach(file ascendc.cmake launch_memory.cpp repack.py write_launchers.py)
  configure_file(cmake/${file} ${tikcpp}/ascendc_kernel_cmake/${file} COPYONLY)
endforeach()
foreach(file ascendc_model.h kernel_operator.h)
  configure_file(include/${file} ${tikcpp}/tikcfw/${file} COPYONLY)
endforeach()

set(product ${CMAKE_CURRENT_SOURCE_DIR}/../../../../src)
add_library(ascendc_core OBJECT queues.cc vector_unit.cc)
target_include_directories(ascendc_core PUBLIC include PRIVATE ${product})
set_target_properties(ascendc_core PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(runtime SHARED launch.cc)
target_link_libraries(runtime PRIVATE ascendc_core ascendcl)

add_executable(ascendc_broken_kernels broken_kernels.cc)
target_link_libraries(ascendc_broken_kernels PRIVATE ascendc_core)
set_target_properties(ascendc_broken_kernels PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CANN_ROOT}/bin)

# Never built. It gives clang-tidy a compile command for the kernels.
file(GLOB kernels CONFIGURE_DEPENDS ${product}/backends/ascend/custom/kernels/*.cpp)
add_library(ascendc_kernels_to_lint OBJECT EXCLUDE_FROM_ALL ${kernels})
target_include_directories(ascendc_kernels_to_lint PRIVATE include)
