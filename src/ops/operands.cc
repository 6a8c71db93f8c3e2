#include "ops/operands.h"

#include <algorithm>

#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::ops::detail {
namespace {

bool IsCpu(const Device& device) { return device.type() == Device::Type::kCpu; }

// CPU ranks have indices of their own, but one memory.
bool ShareMemory(const Device& a, const Device& b) { return a == b || (IsCpu(a) && IsCpu(b)); }

ByteRange CheckedRange(const Field& field, const Tensor& tensor) {
  if (tensor.element_size() == 0) {
    FailType(field.name, " must have a DataType, but has the value ",
             static_cast<int>(tensor.dtype()));
  }
  try {
    return RangeOf(tensor);
  } catch (const Error& error) {
    FailValue(field.name, " ", error.what());
  }
}

}  // namespace

bool Operands::Operand::Meets(const Operand& other) const {
  return IsNear(other) && ShareMemory(tensor->device(), other.tensor->device()) &&
         Overlaps(*tensor, *other.tensor);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): `inline_` is filled as it is used.
Operands::Operands(const Schema& schema, void* args) {
  for (const Field& field : schema.fields) {
    for (Tensor& tensor : field.Tensors(args)) Add(field, tensor, field.IsWritten(args));
    if (field.type != FieldType::kOptionalTensors) continue;
    for (auto& tensor : field.In<std::vector<std::optional<Tensor>>>(args)) {
      if (tensor) Add(field, *tensor, false);
    }
  }
  device_ = all_.front().tensor->device();
  for (const Operand& operand : all_) {
    const Device& device = operand.tensor->device();
    if (!ShareMemory(device, device_) && !(operand.field->host && IsCpu(device))) {
      FailValue(operand.field->name, " must be on ", device_, ", as ", all_.front().field->name,
                " is, but is on ", device);
    }
  }
}

void Operands::Add(const Field& field, Tensor& tensor, bool written) {
  const ByteRange range = CheckedRange(field, tensor);
  const Operand operand{&field, &tensor, range.begin, range.end, written};
  if (all_.size() < inline_.size()) {
    inline_[all_.size()] = operand;
    all_ = {inline_.data(), all_.size() + 1};
    return;
  }
  if (spilled_.empty()) spilled_.assign(inline_.begin(), inline_.end());
  spilled_.push_back(operand);
  all_ = spilled_;
}

bool Operands::HasElementsToWrite() const {
  return std::any_of(all_.begin(), all_.end(), [](const Operand& operand) {
    return operand.written && operand.begin != operand.end;
  });
}

void Operands::CheckMemory() const {
  for (const Operand& operand : all_) {
    if (operand.begin == operand.end) continue;
    const std::string_view name = operand.field->name;
    const Tensor& tensor = *operand.tensor;
    if (tensor.data() == nullptr) {
      FailValue(name, " must point to memory, but has shape ", tensor.shape(), " and null data");
    }
    if (const std::size_t excess = operand.begin & (tensor.element_size() - 1)) {
      FailValue(name, " must be aligned to its ", tensor.element_size(),
                "-byte elements, but its address is off by ", excess);
    }
    if (!operand.written) continue;
    if (OverlapsItself(tensor)) {
      FailValue(name, " is written, so its elements must be distinct, but with shape ",
                tensor.shape(), " and strides ", tensor.strides(), " they overlap");
    }
    for (const Operand* earlier = all_.data(); earlier != &operand; ++earlier) {
      if (earlier->written && earlier->Meets(operand)) {
        FailValue(earlier->field->name, " and ", name,
                  " are both written, so they must be apart, but they overlap");
      }
    }
  }
}

void Operands::ProtectInputs(rt::Launch& launch) {
  for (const Operand& output : all_) {
    if (!output.written) continue;
    for (Operand& input : all_) {
      Tensor& tensor = *input.tensor;
      if (input.written || !input.IsNear(output) ||
          (input.field->in_place && IsSameView(tensor, *output.tensor)) || !input.Meets(output)) {
        continue;
      }
      const std::size_t size = input.end - input.begin;
      const std::size_t origin = reinterpret_cast<std::uintptr_t>(tensor.data()) - input.begin;
      auto* copy = launch.Scratch<char>(size);
      rt::PlatformRuntime(device_.type())
          .CopyAsync(copy, static_cast<char*>(tensor.data()) - origin, size,
                     rt::runtime::kMemcpyDeviceToDevice, launch.stream());
      tensor = {copy + origin, tensor.shape(), tensor.dtype(), tensor.device(), tensor.strides()};
      input.begin = input.end = 0;
    }
  }
}

}  // namespace infini::ops::detail
