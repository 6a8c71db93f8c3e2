// Views of Python tensors, with no copy: ours, PyTorch's, NumPy's, the `data_ptr()` protocol and
// DLPack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "infini/rt/tensor_view.h"
#include "python/errors.h"
#include "python/tensor_types.h"

namespace infini::python {

enum class Access : std::uint8_t { kWritable, kReadOnly };

// The tensors of one call, whose memory it keeps alive. Needs the GIL, to the end of its life.
class TensorImports {
 public:
  // NOLINTNEXTLINE(*-member-init,*-use-equals-default): `inline_` is filled as it is used.
  TensorImports() {}
  TensorImports(const TensorImports&) = delete;
  TensorImports& operator=(const TensorImports&) = delete;
  ~TensorImports();

  // Sets `view`. `name` is the argument's, for error messages.
  Access Import(nb::handle object, std::string_view name, rt::TensorView& view);

  // The current stream of the framework whose tensors are on an accelerator, else null.
  void* CurrentStream() const;

  bool has_torch_tensor() const { return has_torch_tensor_; }

  // Call before other threads run: they could give a PyTorch tensor another storage.
  void PinStorages();

  // An object that keeps the memory alive in its turn.
  nb::object Keeper();

 private:
  void Hold(nb::handle object);
  void Read(nb::handle object, const TensorType& type, rt::TensorView& view, Access& access);

  std::array<PyObject*, 32> inline_;
  std::size_t inline_count_ = 0;
  std::vector<nb::object> spilled_;
  bool has_torch_tensor_ = false;

  // The first tensor on an accelerator whose framework has a current stream.
  TensorType stream_owner_;
  rt::Device stream_device_;
};

// Throws the error for a tensor that is written but came with `Access::kReadOnly`.
[[noreturn]] void FailReadOnly(std::string_view name);

}  // namespace infini::python
