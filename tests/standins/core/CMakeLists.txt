add_library(standin_core SHARED call_sites.cc calls.cc memory.cc runtimes.cc streams.cc)
target_include_directories(standin_core PUBLIC include)
find_package(Threads REQUIRED)
target_link_libraries(standin_core PUBLIC Threads::Threads)

add_library(standin_array SHARED array.cc)
target_include_directories(standin_array PUBLIC include)
# Every element that an operator reads or writes passes through these loops.
target_compile_options(standin_array PRIVATE -O2)

add_library(standin_collectives STATIC collective_calls.cc collective_results.cc communicators.cc)
set_target_properties(standin_collectives PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_link_libraries(standin_collectives PUBLIC standin_array standin_core)

add_library(standin_operators SHARED EXCLUDE_FROM_ALL handles.cc loops.cc operands.cc)
target_link_libraries(standin_operators PUBLIC standin_array standin_core)
set_source_files_properties(loops.cc PROPERTIES COMPILE_OPTIONS -O2)
