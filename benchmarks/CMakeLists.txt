add_library(limits MODULE limits.cc)
target_link_libraries(limits PRIVATE infini_private)
target_compile_options(limits PRIVATE -march=native -ffp-contract=fast)

add_custom_target(benchmarks DEPENDS limits)
