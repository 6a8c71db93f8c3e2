// What ATen's kernels assume of their arguments without checking, and would crash on.
#pragma once

#include <ATen/core/function_schema.h>

#include <span>
#include <vector>

#include "ops/aten_table.h"

namespace infini::aten {

class NamedInputs;

class Preconditions {
 public:
  explicit Preconditions(const ops::detail::AtenOverload& overload);

  // `stack` is in the schema's order. Of tensors' contents only the CPU's are read, since others
  // would cost a synchronise.
  void Check(const c10::FunctionSchema& schema, std::span<const c10::IValue> stack) const;

 private:
  const ops::detail::AtenOverload* overload_;
  std::vector<void (*)(const NamedInputs&)> checks_;
};

}  // namespace infini::aten
