target_sources(infini-backend-ascend PRIVATE
  attention.cc cache.cc causal_mask.cc descriptors.cc elementwise.cc layouts.cc movement.cc
  operators.cc products.cc rows.cc steps.cc)
infini_link_cann(nnopbase opapi)
