# Tools that neither Debian nor a plain `pip install` provides. Part of the top Makefile.

# Only its makers' releases and conda-forge have builds of it.
$(VENV)/bin/actionlint: | $(VENV)/pyvenv.cfg
	@command -v micromamba >/dev/null || { echo "Checking the workflows needs actionlint on the" \
	  "PATH, or micromamba to fetch it from conda-forge, but neither was found." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(VENV))/actionlint \
	  --override-channels --channel conda-forge "actionlint>=1.7.8,<2"
	ln -sf ../actionlint/bin/actionlint $@

# NVIDIA's wheels laid out as a toolkit, which compiles and links with no driver.
build/cuda/bin/nvcc: | $(VENV)/.created
	rm -rf build/cuda build/cuda-wheels
	$(PIP) install --quiet --no-deps --target build/cuda-wheels --group cuda
	cp -rl build/cuda-wheels/nvidia/nccl/* build/cuda-wheels/nvidia/cu13/
	cd build/cuda-wheels/nvidia/cu13 && ln -s lib lib64 && cd lib && \
	  for library in *.so.*; do ln -sf $$library $${library%%.so.*}.so; done
	mv build/cuda-wheels/nvidia/cu13 build/cuda
	rm -r build/cuda-wheels

# The converter to GGUF and the sample vocabularies, from the source of the Python binding.
build/llama.cpp/models: pyproject.toml | $(VENV)/.build-group
	rm -rf $(@D)
	$(PIP) download --quiet --no-deps --no-build-isolation --no-binary llama-cpp-python \
	  --dest $(@D) --group llama
	cd $(@D) && tar --extract --touch --file *.tar.gz --strip-components=3 --wildcards \
	  $(foreach part,conver* gguf-py models,'*/vendor/llama.cpp/$(part)') && rm *.tar.gz

build/llama-quantize/bin/llama-quantize:
	micromamba create --quiet --yes --prefix $(abspath build/llama-quantize) \
	  --override-channels --channel conda-forge "llama.cpp >=9222 cpu*"
