if(NOT WITH_ASCEND)
  message(FATAL_ERROR "WITH_HCCL is on, which needs WITH_ASCEND=ON.")
endif()

include(detect.cmake)
infini_find_cann()
if(NOT CANN_ROOT)
  list(JOIN CANN_SEARCHED ", " searched)
  message(FATAL_ERROR "The Ascend backend needs CANN, but include/acl/acl.h and "
    "lib64/libascendcl.so are not in ${searched}. Source CANN's set_env.sh, set ASCEND_HOME_PATH, "
    "or pass WITH_ASCEND=OFF.")
endif()
message(STATUS "CANN: ${CANN_ROOT}")

infini_add_vendor_loadable(backend-ascend backend.cc context.cc error.cc graph.cc runtime.cc)
target_include_directories(infini-backend-ascend SYSTEM PRIVATE ${CANN_ROOT}/include)
target_link_libraries(infini-backend-ascend PRIVATE infini_rt_vendor)

# Links libraries of CANN's lib64, given as `ascendcl` and so on.
function(infini_link_cann)
  foreach(name IN LISTS ARGN)
    if(NOT EXISTS ${CANN_ROOT}/lib64/lib${name}.so)
      message(FATAL_ERROR "The Ascend backend needs ${CANN_ROOT}/lib64/lib${name}.so. Install "
        "CANN's operator (kernels) package for this chip beside the toolkit.")
    endif()
    target_link_libraries(infini-backend-ascend PRIVATE ${CANN_ROOT}/lib64/lib${name}.so)
  endforeach()
endfunction()

infini_link_cann(ascendcl)
infini_add_subfolders()

get_property(libraries GLOBAL PROPERTY INFINI_LOADABLES)
list(FILTER libraries INCLUDE REGEX ascend)
add_custom_target(ascend_libraries DEPENDS ${libraries})
