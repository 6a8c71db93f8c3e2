file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/array.cc$")
add_library(kernel_arrays OBJECT array.cc)
target_link_libraries(kernel_arrays PUBLIC infini_private infiniops infinirt GTest::gtest_main)
target_compile_options(kernel_arrays PUBLIC -O0)
add_executable(kernel_tests ${sources})
target_link_libraries(kernel_tests PRIVATE kernel_arrays infinillm)
add_dependencies(kernel_tests ${loadables})

# For processors without the set `isa`: a copy of the libraries in which the kernels of `host` have
# that set's own sources, unchanged, over an emulation of its instructions.
function(add_emulated_set name isa host filter)
  if(NOT TARGET infini-cpu-${host})
    return()
  endif()
  set(target emulated_${name})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target})
  get_property(recompiled GLOBAL PROPERTY INFINI_${isa}_RECOMPILES)
  list(JOIN recompiled "|" pattern)
  list(TRANSFORM recompiled PREPEND ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/)
  add_library(${target} MODULE ${recompiled}
    "$<FILTER:$<TARGET_OBJECTS:infini-cpu-${host}>,EXCLUDE,/(${pattern})>")
  target_compile_options(${target} PRIVATE -O1 -ffp-contract=off ${ARGN})
  target_link_libraries(${target} PRIVATE infini_private infinirt infini-backend-cpu)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME infini-cpu-${host}
    LIBRARY_OUTPUT_DIRECTORY ${folder}/infini EXPORT_COMPILE_COMMANDS OFF)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E create_symlink
      $<TARGET_FILE:infinirt> ${folder}/$<TARGET_SONAME_FILE_NAME:infinirt>
    COMMAND ${CMAKE_COMMAND} -E create_symlink
      $<TARGET_FILE:infini-backend-cpu> ${folder}/infini/$<TARGET_FILE_NAME:infini-backend-cpu>)
  add_dependencies(${target} infini-cpu-${host})
  add_dependencies(kernel_tests ${target})

  add_test(NAME kernels-emulated-${name}
    COMMAND kernel_tests --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(kernels-emulated-${name} PROPERTIES TIMEOUT 300
    ENVIRONMENT "LD_LIBRARY_PATH=${folder};INFINI_CPU_ISA=${host};INFINI_EMULATED_SET=1"
    SKIP_REGULAR_EXPRESSION "INFINI_CPU_ISA must be one that this processor has")
endfunction()

set(differing Attention.*:Products.*:Packed.*:Quantized.*:Modes/*:InstructionSet.*)
add_emulated_set(bf16 avx512_bf16 avx512 ${differing}
  -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512bf16
  -include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_bf16.h)
# Tiles are as wide as vectors, so the second runs on any host, and the first at AMX's own width.
set(amx -DINFINI_AMX "-DINFINI_AMX_EMULATION=\"${CMAKE_CURRENT_SOURCE_DIR}/emulated_amx.h\"")
add_emulated_set(amx amx avx512 ${differing} ${amx}
  -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl)
if(TARGET infini-cpu-portable AND TARGET infini-cpu-amx)
  add_emulated_set(narrow_amx amx portable ${differing} ${amx})
else()
  # As under AddressSanitizer.
  add_emulated_set(narrow_amx amx avx2 ${differing} ${amx} -mavx2 -mfma -mf16c)
endif()
