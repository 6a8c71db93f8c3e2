# A library for each vector width. `infini._limits` loads the widest that the processor can run.
function(infini_add_limits isa)
  set(target infini-limits-cpu-${isa})
  add_library(${target} MODULE limits.cc)
  target_link_libraries(${target} PRIVATE infini_private)
  # Unoptimised loops would not reach the limits, whatever the build type.
  target_compile_options(${target} PRIVATE -O3 -ffp-contract=fast ${ARGN})
  install(TARGETS ${target} LIBRARY DESTINATION lib/infini)
endfunction()

infini_add_limits(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  infini_add_limits(avx2 -mavx2 -mfma)
  infini_add_limits(avx512 -mavx2 -mfma -mavx512f)
endif()
