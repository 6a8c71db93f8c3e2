file(GLOB sources CONFIGURE_DEPENDS *.cc)
infini_add_library(infiniccl ${sources})
target_link_libraries(infiniccl PRIVATE infinirt)

# Compiled into each vendor's transport.
file(GLOB vendor_sources CONFIGURE_DEPENDS vendor/*.cc)
add_library(infini_ccl_vendor INTERFACE)
target_sources(infini_ccl_vendor INTERFACE ${vendor_sources})
