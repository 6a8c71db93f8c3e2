add_library(hccl SHARED hccl.cc)
target_link_libraries(hccl PRIVATE standin_collectives ascendcl)
