# What both the backend's build and the kernels' own need to know about AscendC.

# Why the kernels cannot be built for `soc`, or nothing. Plain "Ascend910B" is a first-generation
# 910. Those and the 310s lack DataCopyPad or bf16, and the 950 has another vector unit.
function(infini_ascendc_obstacle soc out_var)
  string(TOLOWER "${soc}" name)
  if(name MATCHES "^ascend910(b[1-9]|_93[0-9][0-9])")
    set(${out_var} "" PARENT_SCOPE)
  else()
    set(${out_var} "The custom kernels are for 910B and 910C chips, not ${soc}." PARENT_SCOPE)
  endif()
endfunction()

function(infini_find_ascendc cann_root out_var)
  foreach(folder tools/tikcpp/ascendc_kernel_cmake compiler/tikcpp/ascendc_kernel_cmake
      ascendc_devkit/tikcpp/samples/cmake)
    if(EXISTS "${cann_root}/${folder}/ascendc.cmake")
      set(${out_var} "${cann_root}/${folder}/ascendc.cmake" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "The CANN in '${cann_root}' has no ascendc.cmake. Install the full toolkit, "
    "or set BUILD_ASCEND_CUSTOM=OFF.")
endfunction()
