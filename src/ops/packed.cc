#include "ops/packed.h"

#include <algorithm>

#include "infini/ops/packed_shape.h"
#include "ops/compositions/forms.h"
#include "runtime/fail.h"

namespace infini::ops {
namespace {

using detail::PackedLayout;

PackedLayout LayoutOn(Device device, std::string_view format_name, const Config& config) {
  const detail::WeightFormat& format = detail::WeightFormatNamed(format_name);
  const bool has_kernels = device.type() != Device::Type::kCambricon;
  const std::size_t slot = config.implementation_index();
  if (config.has_implementation_index() && slot != compose::kSlot && (slot != 0 || !has_kernels)) {
    FailValue("implementation_index must be one of [", has_kernels ? "0, " : "", compose::kSlot,
              "] on ", device.type(), ", but is ", slot);
  }
  return device.type() == Device::Type::kCpu && slot == 0 ? PackedLayout::Blocked(format)
                                                          : PackedLayout::Plain(format);
}

}  // namespace

Tensor::Shape PackedShape(std::size_t rows, std::size_t columns, std::string_view format,
                          Device device, const Config& config) {
  const PackedLayout layout = LayoutOn(device, format, config);
  const std::size_t blocks = layout.Blocks(rows);
  const std::size_t bytes = layout.BlockBytes(columns);
  if (bytes == SIZE_MAX || blocks > PTRDIFF_MAX / std::max<std::size_t>(bytes, 1)) {
    FailValue("rows and columns must describe a weight that memory can hold, but are ", rows,
              " and ", columns);
  }
  return {blocks, bytes};
}

std::size_t PackedBlockRows(std::string_view format, Device device, const Config& config) {
  return LayoutOn(device, format, config).block_rows;
}

}  // namespace infini::ops
