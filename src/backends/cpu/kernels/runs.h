// The loop of every elementwise operator: any rank, strides and broadcasting, as dense runs.
#pragma once

#include <initializer_list>
#include <span>

#include "backends/cpu/kernels/rows.h"

namespace infini::cpu {

inline constexpr std::size_t kMaxRunInputs = 3;

// `count` dense elements of the output, and of each input in order.
struct Run {
  void* out;
  const void* in[kMaxRunInputs];
  Index count;
};

void ForEachRunErased(const Tensor& out, std::span<const Tensor* const> inputs,
                      void (*call)(const void* body, const Run& run), const void* body);

// Calls `body(run)`, from several threads, on runs that cover `out`. Inputs broadcast to `out`, and
// may be of any dtype.
template <typename Body>
void ForEachRun(const Tensor& out, std::initializer_list<const Tensor*> inputs, const Body& body) {
  const auto call = [](const void* erased, const Run& run) {
    (*static_cast<const Body*>(erased))(run);
  };
  ForEachRunErased(out, inputs, call, &body);
}

// `out = from`, with broadcasting and any change of dtype.
void CopyTensor(const Tensor& from, const Tensor& out);

}  // namespace infini::cpu
