// What the forms of the operators on packed weights share.
#pragma once

#include "ops/compositions/composer.h"
#include "ops/compositions/plain_rows.h"
#include "ops/packed.h"

namespace infini::ops::compose {

// Rows of a weight in the plain layout: in the dtype of a float weight, else in f32.
Tensor LookUp(Composer& c, const Tensor& indices, const Tensor& packed,
              const detail::WeightFormat& format, Index columns);

// Roughly how many temporary elements that takes for each row.
Index LookUpWidth(const Tensor& packed, const detail::WeightFormat& format, Index columns);

inline constexpr const char* kDeclinesBlocked =
    "does not take a weight in the layout of the CPU's kernels";

// `kMatrix` is the argument that has the weight's columns.
template <typename Args, Tensor Args::* kMatrix>
const char* DeclinesBlocked(const Args& args, const rt::Launch& /*launch*/) {
  const auto layout = detail::PackedLayout::Plain(detail::WeightFormatNamed(args.format));
  return layout.Fits(args.packed, (args.*kMatrix).size(-1)) ? nullptr : kDeclinesBlocked;
}

}  // namespace infini::ops::compose
