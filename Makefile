PYTHON ?= python3
VENV := .venv
BUILD := build/dev
PIP := $(VENV)/bin/python -m pip
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
SOURCES = $(shell find include src tests examples benchmarks -name '*.h' -o -name '*.cc' -o -name '*.cpp' -o -name '*.c' \
  -o -name '*.cu' -o -name '*.cuh')

OUTER_PATH := $(PATH)
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo build test test-full test-opinfo test-gpu lint format docs bench clean
# `build` makes the ATen backend if PyTorch is there, so a group that brings it must come first.
.NOTPARALLEL:

demo: build
	infini generate --model $(MODEL) --tp 2 "Why is the sky blue?"

# Incremental: only what changed is compiled again.
build: $(VENV)/.build-group
	$(PIP) install --quiet --no-build-isolation --editable . -Cbuild-dir=$(BUILD) \
	  -Ccmake.define.INFINI_DEVELOPER=ON

test: $(VENV)/.test-group build
	cmake --build $(BUILD) --target cpp_tests
	ctest --test-dir $(BUILD) --output-on-failure
	python -m pytest --numprocesses 2 --dist loadfile $(PYTEST_ARGS)

test-full:
	$(MAKE) test PYTEST_ARGS="--full $(PYTEST_ARGS)"
	$(MAKE) test-opinfo OPINFO_ARGS=--full

test-opinfo: build $(VENV)/.test-group
	PYTHONPATH=tests TORCH_CPP_LOG_LEVEL=ERROR python -m opinfo $(OPINFO_ARGS)

# With the packages of the caller's Python, not those of $(VENV).
test-gpu:
	@PATH="$(OUTER_PATH)" $(PYTHON) tests/gpu/on_hardware.py

include tests/cpp/variants.mk
include tests/gpu_builds/builds.mk
include tests/standins/ascend/ascend.mk
include tests/standins/ascend/hccl/example.mk
include tests/standins/cambricon/cambricon.mk
include tests/standins/gpu/gpu.mk

lint: $(VENV)/.lint-group $(VENV)/.test-group $(VENV)/.bench-group build lint-ascend lint-gpu-emulated
	clang-format --dry-run --Werror $(SOURCES)
	ruff format --check
	ruff check
	mypy
	python cmake/run_clang_tidy.py $(BUILD)

format: $(VENV)/.lint-group
	clang-format -i $(SOURCES)
	ruff check --fix-only --quiet
	ruff format --quiet

docs:
	$(PYTHON) -B src/ops/generate.py $(BUILD)/generated
	cp $(BUILD)/generated/docs/operators.md docs/

bench: build $(VENV)/.bench-group $(VENV)/.llama-group
	cmake --build $(BUILD) --target benchmarks
	python -m benchmarks --chart $(BUILD)/kernels.svg $(BENCH_ARGS)
	python -m benchmarks.llm --chart $(BUILD)/models.svg $(LLM_BENCH_ARGS)
	python -m benchmarks.memory
	python -m benchmarks.collectives
	python -m benchmarks.process_group

clean:
	rm -rf build

$(VENV)/.created:
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --quiet "pip>=25.1"
	touch $@

# A ready-made or cached wheel may be for an older processor, and several times slower.
$(VENV)/.llama-group: pyproject.toml $(VENV)/.created
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" $(PIP) install --quiet --no-cache-dir \
	  --no-binary llama-cpp-python --group llama
	touch $@

$(VENV)/.%-group: pyproject.toml $(VENV)/.created
	$(PIP) install --quiet --group $*
	touch $@
