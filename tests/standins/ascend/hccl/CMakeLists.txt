add_library(hccl SHARED calls.cc communicators.cc results.cc)
target_link_libraries(hccl PRIVATE ascendcl)
