# The GPU backend on stand-ins for its five SDKs. Part of the top Makefile.

.PHONY: gpu-standin gpu-emulated-backend gpu-emulated test-gpu-emulated lint-gpu-emulated

EMULATED := $(CURDIR)/build/gpu
GPU_SDKS := $(EMULATED)/standin/sdk
VENDOR ?= nvidia
TESTS ?= tests/gpu
EMULATED_ENV = LD_LIBRARY_PATH=$(EMULATED)/$(VENDOR)/lib:$(GPU_SDKS)/$(VENDOR)/lib64:$(GPU_SDKS)/$(VENDOR)/lib:$(EMULATED)/standin/lib
SELFTEST := tests/cli/test_selftest.py::test_it_passes_and_covers_all_that_the_device_serves
CONFORMANCE := tests/ops $(wildcard tests/python/test_rt*) $(SELFTEST)
# What warps of 64 lanes, no tensor cores and another collectives library could break.
METAX_SAMPLE := $(addprefix tests/gpu/test_,smoke.py row_kernels.py attention_kernels.py \
  selection_kernels.py packed_kernels.py product_paths.py collectives.py)
METAX_TESTS = tests/gpu/check_two_vendors.py \
  $(if $(FULL),tests/gpu/test_*.py $(CONFORMANCE),$(METAX_SAMPLE))

$(EMULATED)/standin/build.ninja: | $(VENV)/.build-group
	cmake -S tests/standins/gpu -B $(@D) -G Ninja

gpu-standin: $(EMULATED)/standin/build.ninja
	cmake --build $(EMULATED)/standin

# Host code only sets up launches, so it is not optimised. Kernels call the emulator, which the
# linker must find behind the vendor's runtime. Under a low cap on grids, small tests pass it too.
$(EMULATED)/product/build.ninja: tests/standins/gpu/gpu.mk | gpu-standin
	cmake -S . -B $(@D) -G Ninja -DCMAKE_CXX_FLAGS_RELEASE=-O0 -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	  -DCMAKE_SHARED_LINKER_FLAGS=-Wl,--copy-dt-needed-entries \
	  -DINFINI_GPU_FLAGS=-DINFINI_GPU_MOST_BLOCKS=61 \
	  -DWITH_NVIDIA=ON -DCUDAToolkit_ROOT=$(GPU_SDKS)/nvidia \
	  -DWITH_ILUVATAR=ON -DCOREX_HOME=$(GPU_SDKS)/iluvatar \
	  -DWITH_METAX=ON -DMACA_PATH=$(GPU_SDKS)/metax \
	  -DWITH_MOORE=ON -DMUSA_HOME=$(GPU_SDKS)/moore \
	  -DWITH_HYGON=ON -DDTK_ROOT=$(GPU_SDKS)/hygon -DWITH_NCCL=ON -DWITH_MCCL=ON

# Only the backend is built. It joins a copy of the libraries that `make build` installed.
gpu-emulated-backend: gpu-standin $(EMULATED)/product/build.ninja
	cmake --build $(EMULATED)/product --target infini-backend-$(VENDOR) infini-$(VENDOR)-ccl
	mkdir -p $(EMULATED)/$(VENDOR)
	cp -ru $(VENV)/lib/python*/site-packages/infini/lib $(EMULATED)/$(VENDOR)/
	cp -u $(EMULATED)/product/lib/infini/*$(VENDOR)*.so $(EMULATED)/$(VENDOR)/lib/infini/

# One VENDOR, and chosen TESTS, after `make build`.
gpu-emulated: gpu-emulated-backend
	$(EMULATED_ENV) STANDIN_DEVICES=3 python -m pytest $(TESTS) --devices $(VENDOR) \
	  --standin $(EMULATED)/standin/lib $(PYTEST_ARGS)

test-gpu-emulated: $(VENV)/.test-group build
	$(MAKE) gpu-emulated VENDOR=nvidia \
	  TESTS="tests/gpu $(wildcard tests/ccl/test_device_*.py) tests/mpi/test_graphs_in_job.py \
	  tests/docs/test_on_devices.py $(CONFORMANCE) $(TWO_PROCESSES)"
	$(MAKE) gpu-emulated VENDOR=metax TESTS="$(METAX_TESTS) $(TWO_PROCESSES)"
	for vendor in $(if $(FULL),iluvatar moore hygon); do \
	  $(MAKE) gpu-emulated VENDOR=$$vendor TESTS="tests/gpu/test_smoke.py $(SELFTEST)" || exit; \
	done

lint-gpu-emulated: $(VENV)/.lint-group gpu-standin
	python cmake/run_clang_tidy.py $(EMULATED)/standin tests/standins/gpu
