infini_gpu_find_sdk(NAME "the MUSA toolkit" COMPILER bin/mcc HEADER musa_runtime.h
  VARIABLES MUSA_HOME MUSA_PATH MUSA_ROOT DEFAULTS /usr/local/musa /opt/musa)
infini_gpu_choose_architectures(DEFAULT mp_22 mp_31)

list(TRANSFORM architectures PREPEND --offload-arch= OUTPUT_VARIABLE flags)
list(PREPEND flags -x musa -fPIC -fvisibility=hidden)
# mcc picks the newest GCC that it sees, which may have no C++ headers.
foreach(folder IN LISTS CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  if(folder MATCHES "/c\\+\\+/")
    list(APPEND flags -isystem${folder})
  endif()
endforeach()

# mccl.h declares bfloat16 from 220 on.
list(SORT architectures COMPARE NATURAL)
list(GET architectures 0 oldest)
string(REGEX REPLACE "^mp_" "" oldest ${oldest})
list(APPEND definitions MARCH_TYPE=${oldest}0)

set(runtime musart)
set(blas mublas)
set(ccl mccl)
set(ccl_header mccl.h)
set(ccl_name MCCL)
set(ccl_option WITH_MCCL)
