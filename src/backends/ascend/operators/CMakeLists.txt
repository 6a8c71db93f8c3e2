target_sources(infini-backend-ascend PRIVATE
  attention.cc cache.cc causal_mask.cc descriptors.cc elementwise.cc movement.cc
  operators.cc products.cc rows.cc steps.cc)
target_link_libraries(infini-backend-ascend PRIVATE infini_ops_vendor)
infini_link_cann(nnopbase opapi)
