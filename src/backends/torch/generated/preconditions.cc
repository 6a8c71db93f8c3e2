#include "backends/torch/generated/preconditions.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "runtime/fail.h"

namespace infini::aten {

using ops::detail::AtenOverload;

// A call's arguments, by our names for them.
class NamedInputs {
 public:
  NamedInputs(const AtenOverload& overload, std::span<const c10::IValue> stack)
      : overload_(overload), stack_(stack) {}

  // None if the overload has no such input.
  c10::IValue operator[](std::string_view name) const {
    for (const ops::detail::AtenParameter& parameter : overload_.parameters) {
      if (parameter.name == name && parameter.position < stack_.size()) {
        return stack_[parameter.position];
      }
    }
    return {};
  }

  // The 2 of `max_pool2d`.
  std::int64_t SpatialRank() const {
    const std::string_view name = overload_.schema;
    return name.at(name.find_first_of("123")) - '0';
  }

 private:
  const AtenOverload& overload_;
  std::span<const c10::IValue> stack_;
};

namespace {

using Index = std::int64_t;

std::string ListText(at::IntArrayRef values) { return Concat("[", Join(values), "]"); }

template <typename... Parts>
void Require(bool holds, const char* name, const at::Tensor& tensor, const Parts&... expected) {
  if (!holds) FailValue(name, " must ", expected..., ", but has shape ", ListText(tensor.sizes()));
}

void RequireShape(const char* name, const at::Tensor& tensor, at::IntArrayRef shape) {
  if (tensor.sizes() != shape) Require(false, name, tensor, "have shape ", ListText(shape));
}

// Empty for a tensor that is not on the CPU.
std::vector<Index> HostValues(const at::Tensor& tensor) {
  if (!tensor.is_cpu()) return {};
  const at::Tensor dense = tensor.to(at::kLong).contiguous();
  const auto* first = dense.const_data_ptr<Index>();
  return {first, first + dense.numel()};
}

void RequireBelow(const char* name, Index value, Index end) {
  if (value < 0 || value >= end) FailValue(name, " must be in [0, ", end, "), but holds ", value);
}

void RequireAscendingBelow(const char* name, const at::Tensor& tensor, Index end) {
  const std::vector<Index> values = HostValues(tensor);
  const Index length = tensor.dim() == 0 ? 1 : tensor.size(-1);
  for (Index i = 0; i < std::ssize(values); ++i) {
    RequireBelow(name, values[i], end);
    if (i % length != 0 && values[i] < values[i - 1]) {
      FailValue(name, " must ascend, but holds ", values[i], " after ", values[i - 1]);
    }
  }
}

// Some kernels index a list that is declared with a length, as `int[2]`, without looking at its
// size. Only an empty `stride` or `dim` has a meaning, and `int[1]` stands for any length.
void CheckList(const c10::Argument& declared, const c10::IValue& value) {
  const int length = declared.N().value_or(0);
  if (length < 2 || !value.isList() || !value.toListRef().empty()) return;
  if (declared.name() == "stride" || declared.name() == "dim") return;
  FailValue(declared.name(), " must have ", length, " elements, but is empty");
}

// The gradient differs from the input only in its spatial axes.
void SpatialGradient(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  const at::Tensor gradient = inputs["grad_output"].toTensor();
  const Index leading = input.dim() - inputs.SpatialRank();
  Require(leading == 1 || leading == 2, "input", input, "have 1 or 2 axes before its last ",
          inputs.SpatialRank());
  const Index positions = c10::multiply_integers(input.sizes().slice(leading));
  Require(positions > 0, "input", input, "have no empty spatial axis");
  const at::IntArrayRef planes = input.sizes().slice(0, leading);
  Require(gradient.dim() == input.dim() && gradient.sizes().slice(0, leading) == planes,
          "grad_output", gradient, "have ", input.dim(), " axes, starting with ", ListText(planes));
  if (const c10::IValue indices = inputs["indices"]; indices.isTensor()) {
    RequireShape("indices", indices.toTensor(), gradient.sizes());
    for (const Index index : HostValues(indices.toTensor())) {
      RequireBelow("indices", index, positions);
    }
  }
}

// Larger ones overflow the output's size.
void Padding(const NamedInputs& inputs) {
  constexpr Index kLargest = std::numeric_limits<std::int32_t>::max();
  for (const Index each : inputs["padding"].toIntVector()) {
    if (each < -kLargest || each > kLargest) {
      FailValue("padding must fit in 32 bits, but holds ", each);
    }
  }
}

void SoftmaxGradient(const NamedInputs& inputs) {
  RequireShape("grad_output", inputs["grad_output"].toTensor(),
               inputs["output"].toTensor().sizes());
}

void ClassTargets(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  Require(input.dim() > 0, "input", input, "have an axis of classes");
  const Index classes = input.size(input.dim() == 1 ? 0 : 1);
  const Index ignored = inputs["ignore_index"].toInt();
  for (const Index target : HostValues(inputs["target"].toTensor())) {
    if (target != ignored) RequireBelow("target", target, classes);
  }
}

void MarginGradient(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  const at::Tensor gradient = inputs["grad_output"].toTensor();
  const bool is_per_row = inputs["reduction"].toInt() == 0 && input.dim() > 1 && gradient.dim() > 0;
  const Index count = is_per_row ? input.size(0) : 1;
  Require(gradient.numel() == count, "grad_output", gradient, "have ", count, " elements");
}

void ChannelParameters(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  Require(input.dim() >= 2, "input", input, "have 2 axes or more");
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    if (const c10::IValue value = inputs[name]; value.isTensor()) {
      Require(value.toTensor().numel() == input.size(1), name, value.toTensor(), "have ",
              input.size(1), " elements, one for each channel");
    }
  }
}

void ConvolutionKernel(const NamedInputs& inputs) {
  if (inputs["kernel_size"].isNone()) return;
  const std::vector<Index> kernel = inputs["kernel_size"].toIntVector();
  const at::Tensor weight = inputs["weight"].toTensor();
  Require(weight.dim() > 2 && weight.sizes().slice(2) == at::IntArrayRef(kernel), "weight", weight,
          "have two axes and then kernel_size, ", ListText(kernel));
  for (const char* name : {"stride", "padding"}) {
    if (const std::size_t size = inputs[name].toListRef().size(); size != kernel.size()) {
      FailValue(name, " must have ", kernel.size(), " elements, but has ", size);
    }
  }
}

// A scale replaces the ratio of the sizes, and can put a filter's first tap beyond the input.
void AntialiasingScales(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  const std::vector<Index> sizes = inputs["output_size"].toIntVector();
  if (inputs["align_corners"].toBool() || input.dim() != 4 || sizes.size() != 2) return;
  for (const int axis : {0, 1}) {
    const char* name = axis == 0 ? "scales_h" : "scales_w";
    const double scale = inputs[name].toOptional<double>().value_or(0);
    if (scale <= 0) continue;
    const double centre = (static_cast<double>(sizes[axis]) - 0.5) / scale;
    const double first_tap = centre - std::max(1 / scale, 1.0) + 0.5;
    const Index length = input.size(2 + axis);
    if (first_tap < static_cast<double>(length)) continue;
    FailValue(name, " must stretch ", length, " elements to ", sizes[axis], ", but is ", scale);
  }
}

void FourierAxes(const NamedInputs& inputs) {
  for (const Index axis : inputs["dim"].toIntVector()) {
    RequireBelow("dim", axis, inputs["input"].toTensor().dim());
  }
}

void FiniteMatrix(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  if (input.is_cpu() && !input.isfinite().all().item<bool>()) {
    FailValue("input must be finite, but holds an infinity or a NaN");
  }
}

// LAPACK's: row numbers from 1, negated in pairs for a block of 2 x 2.
void SymmetricPivots(const NamedInputs& inputs) {
  const at::Tensor factors = inputs["LD"].toTensor();
  const at::Tensor sides = inputs["B"].toTensor();
  const at::Tensor pivots = inputs["pivots"].toTensor();
  if (factors.dim() < 2 || sides.dim() < 2) return;
  const at::IntArrayRef batch = factors.sizes().slice(0, factors.dim() - 2);
  Require(at::is_expandable_to(sides.sizes().slice(0, sides.dim() - 2), batch), "B", sides,
          "have a batch that broadcasts to ", ListText(batch));
  RequireShape("pivots", pivots, factors.sizes().slice(0, factors.dim() - 1));
  const Index order = pivots.size(-1);
  const std::vector<Index> values = HostValues(pivots);
  bool in_block = false;
  for (Index i = 0; i < std::ssize(values); ++i) {
    const bool is_row = values[i] != 0 && values[i] >= -order && values[i] <= order;
    const bool breaks_pair = in_block ? values[i] > 0 : values[i] < 0 && (i + 1) % order == 0;
    if (!is_row || breaks_pair) {
      FailValue("pivots must be rows from 1 to ", order,
                ", or pairs of their negatives, but holds ", values[i]);
    }
    in_block = !in_block && values[i] < 0;
  }
}

void LinearCombination(const NamedInputs& inputs) {
  const at::Tensor input = inputs["input"].toTensor();
  const at::Tensor weights = inputs["coefficients"].toTensor();
  Require(input.dim() > 0, "input", input, "have an axis");
  Require(weights.dim() == 2 && weights.size(1) == input.size(0), "coefficients", weights,
          "be a matrix of ", input.size(0), " columns");
  if (weights.dtype() != input.dtype()) {
    FailType("coefficients must have dtype ", c10::getDtypeNames(input.scalar_type()).first,
             ", but has dtype ", c10::getDtypeNames(weights.scalar_type()).first);
  }
}

void RowIndices(const NamedInputs& inputs) {
  const Index rows = inputs["size"].toInt();
  RequireBelow("size", rows, std::numeric_limits<Index>::max());
  RequireAscendingBelow("input", inputs["input"].toTensor(), rows);
}

void RowOffsets(const NamedInputs& inputs) {
  const at::Tensor offsets = inputs["crow_indices"].toTensor();
  const at::Tensor columns = inputs["col_indices"].toTensor();
  Require(offsets.dim() > 0 && offsets.size(-1) > 0, "crow_indices", offsets, "hold an offset");
  const at::IntArrayRef batch = offsets.sizes().slice(0, offsets.dim() - 1);
  Require(columns.dim() == offsets.dim() && columns.sizes().slice(0, batch.size()) == batch,
          "col_indices", columns, "have one axis after ", ListText(batch));
  RequireAscendingBelow("crow_indices", offsets, columns.size(-1) + 1);
}

void SomeTensors(const NamedInputs& inputs) {
  if (inputs["tensors"].toListRef().empty()) FailValue("tensors must not be empty");
}

struct Rule {
  // ATen's name for the operator has this in it, and ends so.
  std::string_view part;
  std::string_view ending;
  void (*check)(const NamedInputs&);
};

constexpr auto kRules = std::to_array<Rule>({
    {"_pool", "_backward", SpatialGradient},
    {"_pad", "d_backward", SpatialGradient},
    {"reflection_pad", "", Padding},
    {"replication_pad", "", Padding},
    {"", "softmax_backward_data", SoftmaxGradient},
    {"nll_loss", "_backward", ClassTargets},
    {"multi", "margin_loss_backward", MarginGradient},
    {"batch_norm", "", ChannelParameters},
    {"conv", "", ConvolutionKernel},
    {"_upsample", "2d_aa", AntialiasingScales},
    {"_fft_", "", FourierAxes},
    {"", "linalg_eigvals", FiniteMatrix},
    {"", "linalg_ldl_solve", SymmetricPivots},
    {"", "_compute_linear_combination", LinearCombination},
    {"", "_coo_to_csr", RowIndices},
    {"", "_csr_to_coo", RowOffsets},
    {"_stack", "", SomeTensors},
});

}  // namespace

Preconditions::Preconditions(const AtenOverload& overload) : overload_(&overload) {
  const std::string_view schema = overload.schema;
  const std::string_view name = schema.substr(0, schema.find('.'));
  for (const Rule& rule : kRules) {
    if (name.find(rule.part) != std::string_view::npos && name.ends_with(rule.ending)) {
      checks_.push_back(rule.check);
    }
  }
}

void Preconditions::Check(const c10::FunctionSchema& schema,
                          std::span<const c10::IValue> stack) const {
  for (std::size_t i = 0; i < stack.size(); ++i) CheckList(schema.arguments()[i], stack[i]);
  for (const auto check : checks_) check(NamedInputs(*overload_, stack));
}

}  // namespace infini::aten
