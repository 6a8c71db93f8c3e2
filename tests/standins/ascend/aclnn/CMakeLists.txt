include(headers.cmake)
write_aclnn_headers(${CANN_ROOT}/include ${CMAKE_CURRENT_BINARY_DIR}/generated/aclnn_operators.h)

add_library(nnopbase SHARED descriptors.cc)
target_link_libraries(nnopbase PUBLIC ascendcl standin_operators)

# As in the releases that have no libopapi.so. The first holds every second phase.
add_library(opapi_math SHARED arguments.cc elementwise.cc movement.cc reductions.cc run.cc)
target_include_directories(opapi_math PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(opapi_math PUBLIC nnopbase)

add_library(opapi_nn SHARED matmul.cc)
add_library(opapi_transformer SHARED attention.cc grouped_matmul.cc rotary.cc)
target_link_libraries(opapi_nn PUBLIC opapi_math)
target_link_libraries(opapi_transformer PUBLIC opapi_math)
set_source_files_properties(attention.cc PROPERTIES COMPILE_OPTIONS -O2)
