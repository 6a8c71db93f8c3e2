include(headers.cmake)
write_aclnn_headers(${CANN_ROOT}/include ${CMAKE_CURRENT_BINARY_DIR}/generated/aclnn_operators.h)

add_library(nnopbase SHARED descriptors.cc)
target_link_libraries(nnopbase PUBLIC ascendcl standin_operators)

add_library(opapi SHARED
  arguments.cc attention.cc elementwise.cc matmul.cc movement.cc reductions.cc rotary.cc run.cc)
target_include_directories(opapi PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(opapi PUBLIC nnopbase)
set_source_files_properties(attention.cc PROPERTIES COMPILE_OPTIONS -O2)
