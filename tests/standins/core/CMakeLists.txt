add_library(standin_core SHARED calls.cc memory.cc streams.cc)
target_include_directories(standin_core PUBLIC include)
find_package(Threads REQUIRED)
target_link_libraries(standin_core PUBLIC Threads::Threads)
