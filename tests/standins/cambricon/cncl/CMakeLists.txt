configure_file(include/cncl.h ${NEUWARE_ROOT}/include/cncl.h COPYONLY)
add_library(cncl SHARED cncl.cc)
target_link_libraries(cncl PRIVATE standin_collectives cnrt)
