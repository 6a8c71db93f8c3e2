# docs/testing.md describes the test and lint targets.

PYTHON ?= python3
VENV := .venv
BUILD := build/dev
PIP := $(VENV)/bin/python -m pip
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
# Set, it adds to a test target the sweeps that CI leaves out.
FULL :=
SOURCES = $(shell find include src tests examples benchmarks -name '*.h' -o -name '*.cc' \
  -o -name '*.cpp' -o -name '*.c' -o -name '*.cu' -o -name '*.cuh')

CTEST := ctest --output-on-failure --parallel 2
PYTEST = python -m pytest $(if $(FULL),--full)
TWO_PROCESSES := --numprocesses 2 --dist loadfile

OUTER_PATH := $(PATH)
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: demo build test test-full test-opinfo test-install test-gpu
.PHONY: lint lint-python lint-cpp lint-workflows format docs bench clean
# `build` makes the ATen backend if PyTorch is there, so a group that brings it must come first.
.NOTPARALLEL:
.DELETE_ON_ERROR:

demo: build
	infini generate --model $(MODEL) --tp 2 "Why is the sky blue?"

# Incremental: only what changed is compiled again.
build: $(VENV)/.build-group
	$(PIP) install --quiet --no-build-isolation --editable . -Cbuild-dir=$(BUILD) \
	  -Ccmake.define.INFINI_DEVELOPER=ON

# PYTEST_ARGS may leave one of the two runs with no test, which is status 5, but not both.
test: $(VENV)/.test-group build build/llama.cpp/models
	cmake --build $(BUILD) --target cpp_tests
	$(CTEST) --test-dir $(BUILD)
	$(PYTEST) -m "not deadline" $(TWO_PROCESSES) $(PYTEST_ARGS); parallel=$$?; \
	  $(PYTEST) -m deadline $(PYTEST_ARGS); \
	  case "$$parallel $$?" in "0 0" | "0 5" | "5 0") ;; *) exit 1 ;; esac

# Every target that CI runs in part, or not at all.
test-full: FULL := 1
test-full: build/llama-quantize/bin/llama-quantize test test-opinfo test-install test-ascend \
  test-ascend-arm test-gpu-emulated test-gpu-builds test-arm test-no-avx test-sanitizers

# PyTorch's libraries choose kernels by processor, and which call crashes may depend on the kernel.
OPINFO_ISA ?= ATEN_CPU_CAPABILITY=default MKL_CBWR=COMPATIBLE ONEDNN_MAX_CPU_ISA=SSE41 \
  FBGEMM_ENABLE_INSTRUCTIONS=AVX2
test-opinfo: $(VENV)/.test-group build
	$(OPINFO_ISA) PYTHONPATH=tests TORCH_CPP_LOG_LEVEL=ERROR python -m opinfo \
	  $(if $(FULL),--full) $(OPINFO_ARGS)

# These files are not named test_*.py, which keeps whole builds out of `make test`.
test-install: $(VENV)/.install-group
	python -m pytest tests/install/check_*.py --noconftest $(if $(FULL),,-m "not full") \
	  $(TWO_PROCESSES) $(PYTEST_ARGS)

# With the packages of the caller's Python, not those of $(VENV).
test-gpu:
	@PATH="$(OUTER_PATH)" exec $(PYTHON) -m tests.gpu.on_hardware $(GPU_ARGS)

lint: lint-python lint-cpp lint-ascend lint-cambricon lint-gpu-emulated lint-workflows

lint-python: $(VENV)/.lint-group $(VENV)/.test-group $(VENV)/.bench-group build
	ruff format --check
	ruff check
	mypy
	mypy python/infini/ops.py  # The run above reads its stub instead.

lint-cpp: $(VENV)/.lint-group $(VENV)/.test-group build
	@clang-format --dry-run --Werror $(SOURCES)
	python cmake/run_clang_tidy.py $(BUILD)

# actionlint also gives each step's script to ShellCheck.
lint-workflows: $(if $(shell command -v actionlint),,$(VENV)/bin/actionlint)
	actionlint .github/workflows/*.yml
	$(call unless_missing,$(call missing,shellcheck,shellcheck),shellcheck .ci/run*)

format: $(VENV)/.lint-group
	@clang-format -i $(SOURCES)
	ruff check --fix-only --quiet
	ruff format --quiet

docs:
	$(PYTHON) -B src/ops/generate.py $(BUILD)/generated
	cp $(BUILD)/generated/docs/operators.md docs/

# Records the public surface, and names each break.
.PHONY: surface
surface: $(VENV)/.test-group build
	PYTHONPATH=tests python -m surface

bench: build $(VENV)/.bench-group bench-peers
	cmake --build $(BUILD) --target benchmarks
	python -m benchmarks --chart $(BUILD)/kernels.svg $(BENCH_ARGS)
	python -m benchmarks.llm --chart $(BUILD)/models.svg $(LLM_BENCH_ARGS)
	python -m benchmarks.llm.engine
	python -m benchmarks.serving
	python -m benchmarks.memory
	python -m benchmarks.collectives
	python -m benchmarks.process_group

clean:
	rm -rf build

# An environment that is there already is kept as it was made.
$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.created: | $(VENV)/pyvenv.cfg
	$(PIP) install --quiet "pip>=25.1"
	touch $@

$(VENV)/.%-group: pyproject.toml $(VENV)/.created
	$(PIP) install --quiet --group $*
	touch $@

include .ci/tools.mk
include benchmarks/llm/peers/peers.mk
include tests/cpp/variants.mk
include tests/gpu_builds/builds.mk
include tests/standins/ascend/ascend.mk
include tests/standins/ascend/hccl/example.mk
include tests/standins/cambricon/cambricon.mk
include tests/standins/gpu/gpu.mk
