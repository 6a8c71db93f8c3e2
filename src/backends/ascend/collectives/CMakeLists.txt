if(NOT WITH_HCCL)
  return()
endif()
if(NOT EXISTS ${CANN_ROOT}/include/hccl/hccl.h OR NOT EXISTS ${CANN_ROOT}/lib64/libhccl.so)
  message(FATAL_ERROR "WITH_HCCL is on, but include/hccl/hccl.h and lib64/libhccl.so are not in "
    "${CANN_ROOT}. Install CANN's HCCL, or pass WITH_HCCL=OFF.")
endif()

# A library of its own, so that the runtime and the operators load without libhccl.
infini_add_vendor_loadable(ascend-hccl hccl.cc ../error.cc)
target_include_directories(infini-ascend-hccl SYSTEM PRIVATE ${CANN_ROOT}/include)
target_link_libraries(infini-ascend-hccl PRIVATE
  infini_ccl_vendor ${CANN_ROOT}/lib64/libhccl.so ${CANN_ROOT}/lib64/libascendcl.so)
# Recent releases keep the communicators there.
if(EXISTS ${CANN_ROOT}/lib64/libhcomm.so)
  target_link_libraries(infini-ascend-hccl PRIVATE ${CANN_ROOT}/lib64/libhcomm.so)
endif()
