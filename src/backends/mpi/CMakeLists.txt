include(detect.cmake)

function(infini_add_mpi_backend name package)
  if(NOT WITH_${name})
    return()
  endif()
  infini_detect_mpi(${name})
  if(NOT found)
    message(FATAL_ERROR "WITH_${name} is on, but no such MPI compiles and links. Install it "
      "(Debian: ${package}), put its mpicc on the PATH, or name that in ${name}_COMPILER.")
  endif()
  string(TOLOWER backend-${name} backend)
  infini_add_loadable(${backend} backend.cc channel.cc leaving.cc library.cc mailbox.cc route.cc
    strand.cc task.cc)
  target_compile_definitions(infini-${backend} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_include_directories(infini-${backend} SYSTEM PRIVATE ${mpi_includes})
  target_link_libraries(infini-${backend} PRIVATE ${mpi_libraries})
endfunction()

infini_add_mpi_backend(OMPI libopenmpi-dev)
infini_add_mpi_backend(MPICH libmpich-dev)
