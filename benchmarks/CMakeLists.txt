add_custom_target(benchmarks)

# One program for each MPI, built as the backend for that MPI is.
foreach(mpi ompi mpich)
  set(backend infini-backend-${mpi})
  if(TARGET ${backend})
    add_executable(collectives-${mpi} collectives.cc)
    target_compile_definitions(collectives-${mpi} PRIVATE
      $<TARGET_PROPERTY:${backend},COMPILE_DEFINITIONS>)
    get_target_property(includes ${backend} INCLUDE_DIRECTORIES)
    target_include_directories(collectives-${mpi} SYSTEM PRIVATE ${includes})
    get_target_property(libraries ${backend} LINK_LIBRARIES)
    target_link_libraries(collectives-${mpi} PRIVATE infiniccl ${libraries})
    add_dependencies(benchmarks collectives-${mpi})
  endif()
endforeach()
