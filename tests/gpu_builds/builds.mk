# The GPU backend under real compilers, with no GPU. Part of the top Makefile.

.PHONY: test-gpu-builds lint-gpu-builds

GPU_BUILDS := build/gpu_builds
CUDA_ROOT = $(patsubst %/bin/nvcc,%,$(shell command -v nvcc))

# These files are not named test_*.py, which keeps minutes of compiling out of `make test`.
test-gpu-builds: $(VENV)/.test-group build
	$(PYTEST) tests/gpu_builds/check_*.py $(PYTEST_ARGS)

define lint_gpu_recipe
cmake -S . -B $(GPU_BUILDS)/lint -G Ninja -DWITH_NVIDIA=ON -DWITH_NCCL=ON -DCUDAToolkit_ROOT=$(CUDA_ROOT)
python cmake/run_clang_tidy.py $(GPU_BUILDS)/lint src/backends/cuda
printf '%s\n' src/backends/cuda/kernels/*.cu | xargs -P $$(nproc) -I {} clang-tidy --quiet {} -- \
  -x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -nocudalib --cuda-path=$(CUDA_ROOT) \
  -Xclang -target-sdk-version=12.0 -Wno-unknown-cuda-version -std=c++17 -Wall -Wextra \
  -DINFINI_GPU_NVIDIA -DINFINI_GPU_DEVICE_FILE -Iinclude -Isrc \
  -I$(GPU_BUILDS)/lint/generated/include -I$(GPU_BUILDS)/lint/generated/src
endef

lint: lint-gpu-builds
lint-gpu-builds: $(VENV)/.lint-group $(VENV)/.build-group
	$(call unless_missing,$(call missing,nvcc,nvidia-cuda-toolkit),$(lint_gpu_recipe))
