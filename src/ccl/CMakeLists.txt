infini_add_library(infiniccl api.cc checks.cc handles.cc)
target_link_libraries(infiniccl PRIVATE infinirt)
