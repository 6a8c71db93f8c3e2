#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/tensor_view.h"

namespace infini::ops {

using DataType = rt::DataType;
using Device = rt::Device;
using Tensor = rt::TensorView;

// A number that stays integer or real, so that a 64-bit integer loses no digit.
class Scalar {
 public:
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  constexpr Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      integer_ = static_cast<std::int64_t>(+value);
      is_integer_ = true;
    }
  }

  constexpr bool is_integer() const { return is_integer_; }
  constexpr double real() const { return real_; }
  // Only if `is_integer()`. An unsigned value from 2^63 up keeps its bits.
  constexpr std::int64_t integer() const { return integer_; }

 private:
  double real_;
  std::int64_t integer_ = 0;
  bool is_integer_ = false;
};

// Where a call runs: its stream and, optionally, device memory for its temporaries.
class Handle {
 public:
  void* stream() const { return stream_; }
  void* workspace() const { return workspace_; }
  std::size_t workspace_size_in_bytes() const { return workspace_size_in_bytes_; }

  void set_stream(void* stream) { stream_ = stream; }
  void set_workspace(void* workspace) { workspace_ = workspace; }
  void set_workspace_size_in_bytes(std::size_t size) { workspace_size_in_bytes_ = size; }

 private:
  void* stream_ = nullptr;
  void* workspace_ = nullptr;
  std::size_t workspace_size_in_bytes_ = 0;
};

// Which slot runs. Until one is set, it is the lowest that accepts the arguments.
class Config {
 public:
  std::size_t implementation_index() const { return slot_.value_or(0); }
  bool has_implementation_index() const { return slot_.has_value(); }
  void set_implementation_index(std::size_t index) { slot_ = index; }

 private:
  std::optional<std::size_t> slot_;
};

}  // namespace infini::ops
