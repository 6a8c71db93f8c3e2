// `expert_linear`, as aclnn's grouped product between two kernels of ours. The counts stay on the
// device.

#include "backends/ascend/custom/launch.h"

#ifdef INFINI_ASCEND_GROUPED_MATMUL_V4
#include <aclnnop/aclnn_grouped_matmul_v4.h>
#include <aclrtlaunch_infini_group_rows.h>
#include <aclrtlaunch_infini_ungroup_rows.h>

#include "backends/ascend/custom/kernels/element_type.h"
#include "backends/ascend/operators/products.h"
#include "ops/args/expert_linear.h"

namespace infini::ascend {
namespace {

using ops::ExpertLinearArgs;

void ExpertLinear(const ExpertLinearArgs& args, Steps& steps) {
  constexpr Index kOneOutput = 3;
  constexpr Index kGroupsOfRows = 0;
  constexpr Index kCounts = 1;
  constexpr std::nullptr_t kNone = nullptr;
  const DataType dtype = args.input.dtype();
  const Index entries = Count(args.expert_ids);
  const Index choices = Extent(args.expert_ids, 1);
  const Index experts = Extent(args.packed, 0);
  const Index depth = Extent(args.input, -1);
  const Index width = Extent(args.out, -1);
  const auto temp = [&](const Integers& shape, DataType type) {
    return steps.Temp(Tensor::Shape(shape), type);
  };
  const auto dense = [&](const std::optional<Tensor>& x) {
    return x ? std::optional(steps.Dense(*x)) : std::nullopt;
  };

  const Tensor ids = steps.Dense(args.expert_ids);
  const Tensor grouped = temp({entries, depth}, dtype);
  const Tensor places = temp({entries}, DataType::kInt32);
  const Tensor counts = temp({experts}, DataType::kInt64);
  Start(ASCENDC(group_rows), steps.launch(), entries, steps.Dense(args.input).data(), ids.data(),
        grouped.data(), places.data(), counts.data(), entries, args.input.ndim() == 2 ? choices : 1,
        experts, depth, ElementTypeOf(dtype));

  const Tensor matrices(args.packed.data(), Tensor::Shape(Integers{experts, width, depth}), dtype,
                        args.packed.device());
  const Tensor products = temp({entries, width}, dtype);
  // clang-format off
  steps.Run(ACLNN(GroupedMatmulV4), ListOf{grouped}, ListOf{rt::Transpose(matrices, 1, 2)},
            kNone, kNone, kNone, kNone, kNone, kNone,  // A bias, and quantisation.
            counts, kNone, kNone, kNone,  // An activation.
            kOneOutput, kGroupsOfRows, kCounts, /*actType=*/0, ListOf{products}, kNone, kNone);
  // clang-format on

  const std::optional<Tensor> bias = dense(args.bias);
  const std::optional<Tensor> weights = dense(args.weights);
  const Index terms = weights ? choices : 1;
  steps.Into(args.out, [&](const Tensor& out) {
    Start(ASCENDC(ungroup_rows), steps.launch(), entries / terms, products.data(), ids.data(),
          places.data(), DataOf(bias), DataOf(weights), out.data(), entries / terms, terms, experts,
          width, ElementTypeOf(dtype), ElementTypeOf(bias.value_or(out).dtype()));
  });
}

const char* Declines(const ExpertLinearArgs& args, const rt::Launch& /*launch*/) {
  constexpr Index kLongestAxis = 65535;
  const DataType dtype = args.input.dtype();
  if (FloatsIn(args.format) != dtype || args.out.dtype() != dtype) {
    return "needs weights and a result in the dtype of the input";
  }
  if (args.packed.numel() == 0 || args.expert_ids.numel() == 0) return "takes no empty tensor";
  if (Extent(args.packed, 0) > kMostGroupedExperts || Count(args.expert_ids) > INT32_MAX ||
      std::max(Extent(args.input, -1), Extent(args.out, -1)) > kLongestAxis) {
    return "takes at most 1024 experts, of 65535 rows and columns";
  }
  return nullptr;
}

}  // namespace

Kernels CustomExpertKernels() { return {Offer<ExpertLinear, Declines>()}; }

}  // namespace infini::ascend
#else
infini::ascend::Kernels infini::ascend::CustomExpertKernels() { return {}; }
#endif
