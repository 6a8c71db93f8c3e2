# Sets `found` if the MPI of that name (OMPI or MPICH) compiles and links, and then its
# `mpi_includes` and `mpi_libraries`. FindMPI knows one MPI a build, so this asks the wrappers.
function(infini_detect_mpi name)
  if(name STREQUAL OMPI)
    set(wrappers mpicc.openmpi mpicc)
    set(family OPEN_MPI)
  else()
    set(wrappers mpicc.mpich mpicc)
    set(family MPICH)
  endif()
  if(${name}_COMPILER)
    set(wrappers ${${name}_COMPILER})
  endif()
  set(probe ${PROJECT_BINARY_DIR}/mpi-probe/${name})
  file(CONFIGURE OUTPUT ${probe}.c CONTENT [[
#include <mpi.h>
#if !defined(@family@) || MPI_VERSION < 3
#error
#endif
int main(void) { return MPI_Init(0, 0); }
]] @ONLY)

  set(found OFF PARENT_SCOPE)
  foreach(wrapper IN LISTS wrappers)
    execute_process(COMMAND ${wrapper} -show OUTPUT_VARIABLE command RESULT_VARIABLE status
      ERROR_QUIET TIMEOUT 30)
    if(NOT status EQUAL 0)
      continue()
    endif()
    separate_arguments(includes UNIX_COMMAND "${command}")
    set(libraries ${includes})
    list(FILTER includes INCLUDE REGEX "^-I.")
    list(TRANSFORM includes REPLACE "^-I" "")
    list(FILTER libraries INCLUDE REGEX "^-(L.|l.|Wl,)")
    # One string, or CMake would drop a repeated -Wl,-rpath.
    list(JOIN libraries " " libraries)
    try_compile(INFINI_${name}_LINKS ${probe} ${probe}.c LINK_LIBRARIES ${libraries}
      CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${includes}")
    if(INFINI_${name}_LINKS)
      set(found ON PARENT_SCOPE)
      set(mpi_includes ${includes} PARENT_SCOPE)
      set(mpi_libraries ${libraries} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()
