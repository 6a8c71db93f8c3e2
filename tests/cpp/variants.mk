# The C++ tests on emulated processors and under sanitizers. Part of the top Makefile.

.PHONY: build-arm build-sanitizers test-arm test-no-avx test-sanitizers

# $(call missing,COMMAND_OR_FILE,PACKAGE) is the Debian package, if what it brings is absent.
missing = $(if $(wildcard $1)$(shell command -v $1),,$2)
NO_GTEST = $(call missing,/usr/src/googletest,libgtest-dev)
NO_CROSS_COMPILER = $(call missing,aarch64-linux-gnu-g++,g++-aarch64-linux-gnu)
NO_QEMU = $(call missing,qemu-x86_64,qemu-user)
NO_SANITIZERS = $(call missing,$(shell $(CXX) -print-file-name=libasan.so),g++)

# $(call unless_missing,PACKAGES,RECIPE)
skip = @echo "$@ needs the Debian packages: $(strip $1)"; test "$$INFINI_REQUIRE_PACKAGES" != 1
unless_missing = $(if $(strip $1),$(call skip,$1),$2)

# $(call build_cpp_tests,FOLDER,COMPILER_FLAGS,CMAKE_OPTIONS)
define build_cpp_tests
cmake -S . -B $1 -G Ninja -DINFINI_DEVELOPER=ON -DCMAKE_CXX_FLAGS_RELEASE="$2" $3
cmake --build $1 --target cpp_tests
endef

# $(call emulate,FOLDER,QEMU_COMMAND,THE_SET_TO_BE_CHOSEN). QEMU cannot always
# start a thread in a forked child.
define emulate
INFINI_EXPECTED_ISA=$3 $2 $1/tests/cpp/kernels/kernel_tests --gtest_brief=1
$2 $1/tests/cpp/cpp_tests --gtest_brief=1 --gtest_filter='-*Fork*'
endef

QEMU_ARM := qemu-aarch64 -L /usr/aarch64-linux-gnu
ARM_TOOLCHAIN := --toolchain cmake/aarch64-linux-gnu.cmake
arm_build = $(call build_cpp_tests,build/arm,-O2,$(ARM_TOOLCHAIN))
define arm_recipe
$(call emulate,build/arm,$(QEMU_ARM) -cpu cortex-a53,neon)
$(call emulate,build/arm,$(QEMU_ARM) -cpu neoverse-n1,neon_dotprod)
$(call emulate,build/arm,$(QEMU_ARM) -cpu max,neon_bf16)
INFINI_CPU_ISA=neon_i8mm INFINI_EXPECTED_ISA=neon_i8mm $(QEMU_ARM) -cpu max \
  build/arm/tests/cpp/kernels/kernel_tests --gtest_brief=1
endef

define no_avx_recipe
cmake --build $(BUILD) --target cpp_tests
$(call emulate,$(BUILD),qemu-x86_64 -cpu qemu64,portable)
endef

ASAN := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN := -O1 -g1 -fsanitize=thread
BASELINE_ISA = $(if $(filter aarch64,$(shell uname -m)),neon,portable)
# AVX2 reads and writes the tail of a row with plain copies, which ASan checks; AVX-512 uses masks.
SANITIZED_ISAS ?= $(BASELINE_ISA:portable=avx2)
# Some tests ask for more memory than there is.
MAY_FAIL := allocator_may_return_null=1
define sanitizers_build
$(call build_cpp_tests,build/asan,$(ASAN),-DINFINI_CPU_ISAS="$(SANITIZED_ISAS)")
$(call build_cpp_tests,build/tsan,$(TSAN),-DINFINI_CPU_ISAS=$(BASELINE_ISA))
endef
# ThreadSanitizer allows no new thread in a forked child.
define sanitizers_recipe
INFINI_SEPARATE_SCRATCH=1 ASAN_OPTIONS=$(MAY_FAIL) $(CTEST) --test-dir build/asan
TSAN_OPTIONS=$(MAY_FAIL) GTEST_FILTER='-*Fork*' $(CTEST) --test-dir build/tsan
endef

build-arm: $(VENV)/.build-group
	$(call unless_missing,$(NO_GTEST) $(NO_CROSS_COMPILER),$(arm_build))

build-sanitizers: $(VENV)/.build-group
	$(call unless_missing,$(NO_GTEST) $(NO_SANITIZERS),$(sanitizers_build))

test-arm: build-arm
	$(call unless_missing,$(NO_GTEST) $(NO_CROSS_COMPILER) $(NO_QEMU),$(arm_recipe))

test-no-avx: build
	$(call unless_missing,$(NO_GTEST) $(NO_QEMU),$(no_avx_recipe))

test-sanitizers: build-sanitizers
	$(call unless_missing,$(NO_GTEST) $(NO_SANITIZERS),$(sanitizers_recipe))
