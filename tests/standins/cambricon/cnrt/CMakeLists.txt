configure_file(include/cnrt.h ${NEUWARE_ROOT}/include/cnrt.h COPYONLY)
add_library(cnrt SHARED devices.cc memory.cc queues.cc)
target_include_directories(cnrt PUBLIC include)
target_link_libraries(cnrt PUBLIC standin_core)
