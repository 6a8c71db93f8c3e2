if(NOT WITH_CAMBRICON)
  message(FATAL_ERROR "WITH_CNCL is on, which needs WITH_CAMBRICON=ON.")
endif()

include(detect.cmake)
infini_find_neuware()

# Links one of Neuware's libraries, given as `cnrt`, `cnnl` or `cncl`.
function(infini_link_neuware target name)
  set(library "${NEUWARE_ROOT}/lib64/lib${name}.so")
  if(NOT EXISTS "${NEUWARE_ROOT}/include/${name}.h" OR NOT EXISTS "${library}")
    string(TOUPPER ${name} package)
    string(REGEX REPLACE "CNRT|CNNL" CAMBRICON option WITH_${package})
    message(FATAL_ERROR "${option} is on, which needs ${package}, but include/${name}.h and "
      "lib64/lib${name}.so are not both in ${NEUWARE_ROOT}. Install it there, set NEUWARE_HOME, "
      "or pass ${option}=OFF.")
  endif()
  target_include_directories(${target} SYSTEM PRIVATE "${NEUWARE_ROOT}/include")
  target_link_libraries(${target} PRIVATE "${library}")
endfunction()

add_custom_target(cambricon_libraries)

function(infini_add_cambricon_library name)
  infini_add_vendor_loadable(${name} ${ARGN})
  infini_link_neuware(infini-${name} cnrt)
  add_dependencies(cambricon_libraries infini-${name})
endfunction()

infini_add_cambricon_library(backend-cambricon backend.cc error.cc runtime.cc)
target_link_libraries(infini-backend-cambricon PRIVATE infini_rt_vendor)
if(EXISTS "${NEUWARE_ROOT}/include/cnnl.h")
  file(STRINGS "${NEUWARE_ROOT}/include/cnnl.h" cnnl_major REGEX "^#define +CNNL_MAJOR +")
  if(cnnl_major MATCHES " ([01])([^0-9]|$)")
    message(FATAL_ERROR "The Cambricon backend needs CNNL 2 or later, but ${NEUWARE_ROOT} has "
      "CNNL ${CMAKE_MATCH_1}. Upgrade it, set NEUWARE_HOME, or pass WITH_CAMBRICON=OFF.")
  endif()
endif()
message(STATUS "Neuware: ${NEUWARE_ROOT}")
# A later configuration, started by the build, may lack the environment.
set(NEUWARE_HOME "${NEUWARE_ROOT}" CACHE PATH "The root of the Neuware installation")

infini_add_subfolders()
