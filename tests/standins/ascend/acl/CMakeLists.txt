add_library(ascendcl SHARED devices.cc graphs.cc memory.cc streams.cc)
target_include_directories(ascendcl PUBLIC include)
target_link_libraries(ascendcl PUBLIC standin_core)
