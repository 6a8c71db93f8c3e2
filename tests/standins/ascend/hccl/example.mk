# The example of two devices, cross-built for AArch64 without MPI and run on the stand-in. Part of
# the top Makefile.

.PHONY: test-ascend-arm

ASCEND_ARM := $(CURDIR)/build/ascend-arm
ARM_CANN := $(ASCEND_ARM)/standin/cann
ARM_LIBRARIES := $(ASCEND_ARM)/product/lib
ARM_CMAKE := cmake -G Ninja --toolchain $(CURDIR)/cmake/aarch64-linux-gnu.cmake
# Most of an unoptimised build is spent on the standard headers, so they are compiled once.
ARM_HEADER := $(ASCEND_ARM)/standard.h
ARM_FLAGS := -O0 -include$(ARM_HEADER)

define ascend_arm_recipe
mkdir -p $(ASCEND_ARM)
test -f $(ARM_HEADER).gch || { echo '#include <bits/stdc++.h>' > $(ARM_HEADER) && \
  aarch64-linux-gnu-g++ -std=c++20 -fPIC -x c++-header $(ARM_HEADER); }
$(ARM_CMAKE) -S tests/standins/ascend -B $(ASCEND_ARM)/standin \
  -DTORCH_NPU_DIR=$(CURDIR)/$(TORCH_NPU)/torch_npu -DSTANDIN_OPTIMIZATION="$(subst $() ,;,$(ARM_FLAGS))"
cmake --build $(ASCEND_ARM)/standin --target hccl opapi_nn opapi_transformer
$(ARM_CMAKE) -S . -B $(ASCEND_ARM)/product -DCMAKE_CXX_FLAGS_RELEASE="$(ARM_FLAGS)" \
  -DWITH_ASCEND=ON -DWITH_HCCL=ON -DBUILD_ASCEND_CUSTOM=OFF -DASCEND_HOME_PATH=$(ARM_CANN)
cmake --build $(ASCEND_ARM)/product --target infiniccl ascend_libraries
aarch64-linux-gnu-g++ -std=c++17 examples/cpp/device_all_reduce.cc -Iinclude \
  -I$(ASCEND_ARM)/product/generated/include -L$(ARM_LIBRARIES) -linfiniccl -linfinirt \
  -o $(ASCEND_ARM)/example
$(QEMU_ARM) -E LD_LIBRARY_PATH=$(ARM_LIBRARIES):$(ARM_CANN)/lib64 $(ASCEND_ARM)/example \
  > $(ASCEND_ARM)/output
printf 'ascend:0: 3.0\nascend:1: 3.0\n' | diff - $(ASCEND_ARM)/output
endef

test-ascend-arm: $(VENV)/.build-group | $(TORCH_NPU)/torch_npu
	$(call unless_missing,$(NO_CROSS_COMPILER) $(NO_QEMU),$(ascend_arm_recipe))
