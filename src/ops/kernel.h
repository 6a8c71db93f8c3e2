// How a backend offers a kernel. It sees an operator only through "ops/args/<name>.h".
#pragma once

#include <cstddef>
#include <type_traits>

#include "runtime/backend.h"

namespace infini::ops {
namespace detail {

template <typename Args>
Args ArgsOf(void (*run)(const Args&, rt::Launch&));

}  // namespace detail

// `kRun` is `void (const Args&, rt::Launch&)`. It gets checked arguments with at least one element
// to write, and no input that overlaps an output, except as the schema's `in_place` allows.
// `kDeclines` is `const char* (const Args&, const rt::Launch&)`: a reason, or null to accept.
template <auto kRun, auto kDeclines = nullptr>
rt::Kernel MakeKernel(std::size_t slot = 0) {
  using Args = decltype(detail::ArgsOf(kRun));
  rt::Kernel kernel{Args::kName, slot, nullptr, [](const void* args, rt::Launch& launch) {
                      kRun(*static_cast<const Args*>(args), launch);
                    }};
  if constexpr (!std::is_null_pointer_v<decltype(kDeclines)>) {
    kernel.declines = [](const void* args, const rt::Launch& launch) {
      return kDeclines(*static_cast<const Args*>(args), launch);
    };
  }
  return kernel;
}

}  // namespace infini::ops
