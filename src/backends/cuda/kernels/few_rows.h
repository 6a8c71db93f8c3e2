// Products of a few rows with a large matrix, whose time is that of reading the matrix.
#pragma once

#include "backends/cuda/kernels/products.h"

namespace infini::gpu {

bool HasFewRows(const Product& product);

// The addend has the shape of `out`.
void MultiplyFewRows(const Product& product, rt::Launch& launch);

}  // namespace infini::gpu
