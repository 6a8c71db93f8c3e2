# The Ascend backend on a stand-in for CANN. Part of the top Makefile.

include tests/sdk_backends/suite.inc

.PHONY: ascend-standin ascend-backend test-ascend lint-ascend

TORCH_NPU := build/torch_npu/2.10.0.post4
ASCEND := $(CURDIR)/build/ascend
ASCEND_ROOT := $(ASCEND)/standin/cann
ASCEND_ENV := ASCEND_HOME_PATH=$(ASCEND_ROOT) LD_LIBRARY_PATH=$(ASCEND)/lib:$(ASCEND_ROOT)/lib64
ASCEND_TESTS ?= tests/ascend $(SDK_BACKEND_TESTS)

# Unpacked for its headers and never installed: importing it needs CANN.
build/torch_npu/%/torch_npu: | $(VENV)/.created
	$(PIP) download --quiet --no-deps --only-binary :all: --python-version 3.11 \
	  --platform manylinux_2_28_$(shell uname -m) --dest $(@D)/wheel torch-npu==$*
	python -m zipfile --extract $(@D)/wheel/*.whl $(@D)/wheel
	mv $(@D)/wheel/torch_npu $@
	rm -r $(@D)/wheel

# The headers that torch_npu's need. macOS has the smallest wheel, at a tenth of Linux's size.
build/torch/%/torch: | $(VENV)/.created
	$(PIP) download --quiet --no-deps --only-binary :all: --python-version 3.11 \
	  --platform macosx_11_0_arm64 --dest $(@D)/wheel torch==$*
	python -m zipfile --extract $(@D)/wheel/*.whl $(@D)/wheel
	mkdir $@ && mv $(@D)/wheel/torch/include $@
	rm -r $(@D)/wheel

test-ascend: | build/torch/2.10.0/torch build/torch_npu/2.10.0.post2/torch_npu

$(ASCEND)/standin/build.ninja: | $(TORCH_NPU)/torch_npu $(VENV)/.build-group
	cmake -S tests/standins/ascend -B $(@D) -G Ninja \
	  -DTORCH_NPU_DIR=$(CURDIR)/$(TORCH_NPU)/torch_npu

ascend-standin: $(ASCEND)/standin/build.ninja
	cmake --build $(ASCEND)/standin

$(ASCEND)/product/build.ninja: tests/standins/ascend/ascend.mk | ascend-standin
	$(ASCEND_ENV) cmake -S . -B $(@D) -G Ninja -DWITH_ASCEND=ON -DAUTO_DETECT_BACKENDS=ON \
	  -DWITH_TORCH=OFF -DWITH_OMPI=OFF -DWITH_MPICH=OFF -DSOC_VERSION=Ascend910B4 \
	  -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DINFINI_ASCEND_CHUNK_LOGITS=131072

# Only the backend is built. It joins a copy of the libraries that `make build` installed.
ascend-backend: ascend-standin $(ASCEND)/product/build.ninja
	cmake --build $(ASCEND)/product --target ascend_libraries
	cp -ru $(VENV)/lib/python*/site-packages/infini/lib $(ASCEND)/
	cp -u $(ASCEND)/product/lib/infini/*ascend*.so $(ASCEND)/lib/infini/

ascend_tests = $(ASCEND_ENV) STANDIN_DEVICES=3 python -m pytest $1 $(TWO_PROCESSES) \
  --devices ascend --standin $(ASCEND_ROOT)/lib64 $(PYTEST_ARGS)
test-ascend: $(VENV)/.test-group build ascend-backend
	$(call ascend_tests,$(ASCEND_TESTS))
	$(if $(FULL),$(call ascend_tests,tests/ascend tests/sdk_backends --full -m full))

lint-ascend: $(VENV)/.lint-group build ascend-backend
	python cmake/run_clang_tidy.py $(ASCEND)/standin
	python cmake/run_clang_tidy.py $(ASCEND)/product src/backends/ascend
	@# This test makes the build folders of the stream adapter and of the stand-in for torch_npu.
	$(MAKE) -o build test-ascend \
	  ASCEND_TESTS=tests/ascend/test_aten_adapter.py::test_it_runs_on_the_stand_in
	python cmake/run_clang_tidy.py $(ASCEND)/aten/stand-in
	python cmake/run_clang_tidy.py $(ASCEND)/aten/packages
