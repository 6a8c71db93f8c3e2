// What the products with packed weights share.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "backends/ascend/operators/steps.h"

namespace infini::ascend {

// The dtype of a format's weights, unless it is quantised.
std::optional<DataType> FloatsIn(std::string_view format);

// `out = input @ weight.T + bias` for matrices in any float dtypes. `write(first, rows)` fills
// dense `rows` with those of the weight from `first` on. They are f32 unless the others share a
// dtype.
void MultiplyByParts(Steps& steps, const Tensor& input, const std::optional<Tensor>& bias,
                     const Tensor& out, const std::function<void(Index, const Tensor&)>& write);

}  // namespace infini::ascend
