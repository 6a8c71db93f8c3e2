# The Cambricon backend on a stand-in for Neuware. Part of the top Makefile.

include tests/sdk_backends/suite.inc

.PHONY: cambricon-standin cambricon-backend test-cambricon lint-cambricon

CAMBRICON := $(CURDIR)/build/cambricon
NEUWARE := $(CAMBRICON)/standin/neuware
CAMBRICON_ENV := NEUWARE_HOME=$(NEUWARE) LD_LIBRARY_PATH=$(CAMBRICON)/lib:$(NEUWARE)/lib64
CAMBRICON_TESTS ?= tests/cambricon $(SDK_BACKEND_TESTS)

$(CAMBRICON)/standin/build.ninja: | $(VENV)/.build-group
	cmake -S tests/standins/cambricon -B $(@D) -G Ninja

cambricon-standin: $(CAMBRICON)/standin/build.ninja
	cmake --build $(<D)

$(CAMBRICON)/product/build.ninja: | cambricon-standin
	$(CAMBRICON_ENV) cmake -S . -B $(@D) -G Ninja -DWITH_CAMBRICON=ON -DAUTO_DETECT_BACKENDS=ON \
	  -DWITH_TORCH=OFF -DWITH_OMPI=OFF -DWITH_MPICH=OFF -DCMAKE_CXX_FLAGS_RELEASE=-O1

# Only the backend is built. It joins a copy of the libraries that `make build` installed.
cambricon-backend: $(CAMBRICON)/product/build.ninja cambricon-standin
	cmake --build $(<D) --target cambricon_libraries
	cp -ru $(VENV)/lib/python*/site-packages/infini/lib $(CAMBRICON)/
	cp -u $(<D)/lib/infini/*cambricon*.so $(CAMBRICON)/lib/infini/

cambricon_tests = $(CAMBRICON_ENV) STANDIN_DEVICES=3 python -m pytest $1 $(TWO_PROCESSES) \
  --devices cambricon --standin $(NEUWARE)/lib64 $(PYTEST_ARGS)
test-cambricon: $(VENV)/.test-group build cambricon-backend
	$(call cambricon_tests,$(CAMBRICON_TESTS))
	$(if $(FULL),$(call cambricon_tests,tests/sdk_backends --full -m full))

lint-cambricon: $(VENV)/.lint-group build cambricon-backend
	python cmake/run_clang_tidy.py $(CAMBRICON)/standin tests/standins/cambricon
	python cmake/run_clang_tidy.py $(CAMBRICON)/product src/backends/cambricon src/ops/vendor \
	  src/runtime/vendor
