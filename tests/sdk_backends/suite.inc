# For make: what every backend on a vendor's own runtime and operator library runs on its stand-in.
SDK_BACKEND_TESTS := tests/sdk_backends tests/ops $(wildcard tests/python/test_rt*) \
  $(wildcard tests/ccl/test_device_*) tests/mpi/test_vendor_job.py tests/docs/test_on_devices.py \
  tests/cli/test_selftest.py::test_it_passes_and_covers_all_that_the_device_serves
