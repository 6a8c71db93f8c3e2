// The checks that every operator's tensors get, whatever the operator.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "ops/overlap.h"
#include "ops/schema.h"
#include "runtime/launch.h"

namespace infini::ops::detail {

class Operands {
 public:
  // Checks that the tensors are well formed and on one device.
  Operands(const Schema& schema, void* args);
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;

  const Device& device() const { return device_; }

  bool HasElementsToWrite() const;

  // Checks the addresses: not null, aligned, and no element written twice.
  void CheckMemory() const;

  // Replaces each input that an output would overwrite with a copy.
  void ProtectInputs(rt::Launch& launch);

 private:
  struct Operand {
    const Field* field;
    Tensor* tensor;
    std::uintptr_t begin;
    std::uintptr_t end;
    bool written;

    // The first looks at address ranges alone, and so is much quicker.
    bool IsNear(const Operand& other) const {
      return ByteRange{begin, end}.Meets({other.begin, other.end});
    }
    bool Meets(const Operand& other) const;
  };

  void Add(const Field& field, Tensor& tensor, bool written);

  // Only a long tensor list spills.
  std::array<Operand, 16> inline_;
  std::vector<Operand> spilled_;
  std::span<Operand> all_;
  Device device_;
};

}  // namespace infini::ops::detail
