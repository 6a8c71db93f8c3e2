file(GLOB sources CONFIGURE_DEPENDS *.cc)
infini_add_library(infiniccl ${sources})
target_link_libraries(infiniccl PRIVATE infinirt)
