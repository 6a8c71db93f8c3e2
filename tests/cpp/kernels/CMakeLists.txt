file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(kernel_tests ${sources})
target_link_libraries(kernel_tests PRIVATE infini_private infiniops infinirt GTest::gtest_main)
target_compile_options(kernel_tests PRIVATE -O0)
add_dependencies(kernel_tests ${loadables})

if(NOT TARGET infini-cpu-avx512_bf16)
  return()
endif()

# For processors without AVX512-BF16: a copy of the libraries in which the avx512 kernels have that
# set's products, unchanged, over an emulation of its one instruction.
set(emulated ${CMAKE_CURRENT_BINARY_DIR}/emulated)
get_target_property(recompiled infini-cpu-avx512_bf16 SOURCES)
list(FILTER recompiled INCLUDE REGEX "^kernels/")
list(JOIN recompiled "|" pattern)
list(TRANSFORM recompiled PREPEND ${PROJECT_SOURCE_DIR}/src/backends/cpu/)
add_library(emulated_bf16 MODULE ${recompiled}
  "$<FILTER:$<TARGET_OBJECTS:infini-cpu-avx512>,EXCLUDE,${pattern}>")
target_compile_options(emulated_bf16 PRIVATE -O1
  $<TARGET_PROPERTY:infini-cpu-avx512_bf16,COMPILE_OPTIONS>
  -include ${CMAKE_CURRENT_SOURCE_DIR}/emulated_bf16.h)
target_link_libraries(emulated_bf16 PRIVATE infini_private infinirt infini-backend-cpu)
set_target_properties(emulated_bf16 PROPERTIES OUTPUT_NAME infini-cpu-avx512
  LIBRARY_OUTPUT_DIRECTORY ${emulated}/infini EXPORT_COMPILE_COMMANDS OFF)
add_custom_command(TARGET emulated_bf16 POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink
    $<TARGET_FILE:infinirt> ${emulated}/$<TARGET_SONAME_FILE_NAME:infinirt>
  COMMAND ${CMAKE_COMMAND} -E create_symlink
    $<TARGET_FILE:infini-backend-cpu> ${emulated}/infini/$<TARGET_FILE_NAME:infini-backend-cpu>)
add_dependencies(emulated_bf16 infini-cpu-avx512)
add_dependencies(kernel_tests emulated_bf16)

add_test(NAME kernels-emulated-bf16
  COMMAND kernel_tests --gtest_brief=1 --gtest_filter=Products.*:InstructionSet.*)
set_tests_properties(kernels-emulated-bf16 PROPERTIES TIMEOUT 300
  ENVIRONMENT "LD_LIBRARY_PATH=${emulated};INFINI_CPU_ISA=avx512;INFINI_EMULATED_BF16=1"
  SKIP_REGULAR_EXPRESSION "INFINI_CPU_ISA must be one that this processor has")
