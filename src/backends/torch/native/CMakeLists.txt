target_sources(infini-backend-torch PRIVATE offer.cc)
target_sources(infini-torch-kernels PRIVATE attention.cc dense.cc selection.cc)
