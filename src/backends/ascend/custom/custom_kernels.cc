#include "backends/ascend/custom/custom_kernels.h"

#include <acl/acl.h>
#include <aclrtlaunch_infini_fused_add_rms_norm.h>
#include <aclrtlaunch_infini_rms_norm.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "backends/ascend/custom/kernels/element_type.h"
#include "backends/ascend/error.h"
#include "backends/ascend/runtime.h"
#include "ops/args/fused_add_rms_norm.h"
#include "ops/args/rms_norm.h"
#include "ops/kernel.h"
#include "runtime/fail.h"
#include "runtime/views.h"

// CANN puts this in the archive. Where it answers no, the launchers report success and do nothing.
extern "C" bool AscendCheckSoCVersion(const char* compiled_for, char* message);

namespace infini::ascend {
namespace {

using Launcher = decltype(ACLRT_LAUNCH_KERNEL(infini_rms_norm));
using rt::TensorView;

bool RunsOnThisChip() {
  std::array<char, 1024> message{};
  // CANN's check lets every 950 pass.
  return SocName().starts_with("Ascend910") &&
         AscendCheckSoCVersion(INFINI_ASCEND_CUSTOM, message.data());
}

// Asked once: a machine's chips are alike, and any count gives the same results.
std::int64_t VectorCores(const rt::Device& device) {
  static const std::int64_t cores = [&] {
    std::int64_t count = 0;
    INFINI_ACL(aclrtGetDeviceInfo, device.index(), ACL_DEV_ATTR_VECTOR_CORE_NUM, &count);
    return count;
  }();
  return cores;
}

std::int32_t ElementTypeOf(const TensorView& tensor) {
  if (tensor.dtype() == rt::DataType::kFloat32) return kElementFloat32;
  return tensor.dtype() == rt::DataType::kFloat16 ? kElementFloat16 : kElementBFloat16;
}

bool HasDenseRows(const TensorView& tensor) {
  return tensor.size(-1) == 1 || tensor.stride(-1) == 1;
}

const char* Obstacle(const TensorView& input, const TensorView& other, const TensorView* weight) {
  if (!HasDenseRows(input) || !HasDenseRows(other) || (weight && !HasDenseRows(*weight))) {
    return "needs a dense last axis";
  }
  return rt::AsMatrix(input) && rt::AsMatrix(other) ? nullptr : "needs evenly spaced rows";
}

// `other` is the output or the residual.
std::uint32_t Start(Launcher& launcher, const TensorView& input, const TensorView& other,
                    const TensorView* weight, double eps, const rt::Launch& launch) {
  const TensorView matrix = rt::AsMatrix(input).value();
  const std::int64_t rows = rt::Extent(matrix, 0);
  const std::int64_t length = rt::Extent(matrix, 1);
  return launcher(std::min(rows, VectorCores(launch.device())), launch.stream(), input.data(),
                  other.data(), weight ? weight->data() : nullptr, matrix.stride(0),
                  rt::AsMatrix(other).value().stride(0), rows, length, ElementTypeOf(input),
                  ElementTypeOf(weight ? *weight : input), 1.0F / static_cast<float>(length),
                  static_cast<float>(eps));
}

const char* DeclinesRmsNorm(const ops::RmsNormArgs& args, const rt::Launch& /*launch*/) {
  return Obstacle(args.input, args.out, &args.weight);
}

void RmsNorm(const ops::RmsNormArgs& args, rt::Launch& launch) {
  Check(Start(ACLRT_LAUNCH_KERNEL(infini_rms_norm), args.input, args.out, &args.weight, args.eps,
              launch),
        "aclrtlaunch_infini_rms_norm");
}

const TensorView* WeightOf(const ops::FusedAddRmsNormArgs& args) {
  return args.weight ? &*args.weight : nullptr;
}

const char* DeclinesFused(const ops::FusedAddRmsNormArgs& args, const rt::Launch& /*launch*/) {
  return Obstacle(args.input, args.residual, WeightOf(args));
}

void FusedAddRmsNorm(const ops::FusedAddRmsNormArgs& args, rt::Launch& launch) {
  Check(Start(ACLRT_LAUNCH_KERNEL(infini_fused_add_rms_norm), args.input, args.residual,
              WeightOf(args), args.epsilon, launch),
        "aclrtlaunch_infini_fused_add_rms_norm");
}

}  // namespace

void AddCustomKernels(rt::Backend& backend) {
  const bool runs = RunsOnThisChip();
  backend.details.emplace_back("custom_kernels",
                               Concat(runs ? "on" : "off", ", built for ", INFINI_ASCEND_CUSTOM));
  if (!runs) return;
  backend.kernels.push_back(ops::MakeKernel<RmsNorm, DeclinesRmsNorm>());
  backend.kernels.push_back(ops::MakeKernel<FusedAddRmsNorm, DeclinesFused>());
}

}  // namespace infini::ascend
