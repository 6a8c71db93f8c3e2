configure_file(include/cnnl.h ${NEUWARE_ROOT}/include/cnnl.h COPYONLY)

add_library(cnnl SHARED calls.cc elementwise.cc matmul.cc movement.cc reductions.cc)
target_include_directories(cnnl PRIVATE include)
target_link_libraries(cnnl PUBLIC cnrt standin_operators)
