# A library of its own, so that the runtime and the operators load without libcncl.
if(WITH_CNCL)
  infini_add_cambricon_library(cambricon-cncl clique.cc transport.cc)
  infini_link_neuware(infini-cambricon-cncl cncl)
  target_link_libraries(infini-cambricon-cncl PRIVATE infini_ccl_vendor)
endif()
