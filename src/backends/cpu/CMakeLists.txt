infini_add_loadable(backend-cpu backend.cc cpu_runtime.cc isa.cc thread_pool.cc
  collectives/reducer.cc collectives/rendezvous.cc collectives/thread_transport.cc)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cc)

# The kernels, compiled with the given flags into a library that exports only its entry point. No
# code of one instruction set can so stand in for another's, or run before the set is chosen.
function(infini_add_cpu_kernels isa)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/kernels/exports.map)
  infini_add_loadable(cpu-${isa} ${kernel_sources})
  target_compile_options(infini-cpu-${isa} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  target_link_libraries(infini-cpu-${isa} PRIVATE infini-backend-cpu)
  target_link_options(infini-cpu-${isa} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(infini-cpu-${isa} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

infini_add_cpu_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  infini_add_cpu_kernels(avx2 ${avx2})
  infini_add_cpu_kernels(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
