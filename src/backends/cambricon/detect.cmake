# Sets NEUWARE_ROOT. A folder that the user names is never passed over for another.
function(infini_find_neuware)
  set(roots "${NEUWARE_HOME}" "$ENV{NEUWARE_HOME}" /usr/local/neuware)
  list(REMOVE_ITEM roots "")
  list(GET roots 0 root)
  set(NEUWARE_ROOT "${root}" PARENT_SCOPE)
endfunction()

# Sets `found` for CNCL. Cambricon itself is detected by its device files, not by Neuware.
function(infini_detect_cambricon name)
  infini_find_neuware()
  set(found OFF PARENT_SCOPE)
  if(name STREQUAL CNCL AND WITH_CAMBRICON AND EXISTS "${NEUWARE_ROOT}/include/cncl.h"
     AND EXISTS "${NEUWARE_ROOT}/lib64/libcncl.so")
    set(found ON PARENT_SCOPE)
  endif()
endfunction()
