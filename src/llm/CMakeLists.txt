# Private to the Python module. But for quantised weights, it uses the libraries as any engine does.
add_library(infinillm STATIC
  communicator.cc decoder.cc device.cc formats.cc head.cc kv_cache.cc matrix.cc memory.cc
  preflight.cc rank.cc rank_group.cc rank_threads.cc rotary_table.cc sampling.cc shard.cc
  step_graphs.cc step_inputs.cc step_runner.cc views.cc weight_store.cc weights.cc)
target_link_libraries(infinillm PUBLIC infiniops infiniccl PRIVATE infini_private)
