#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "ops/schema.h"

namespace infini::ops::detail {

// An operator's argument struct, on the stack unless it is unusually large.
class ArgumentStruct {
 public:
  // NOLINTNEXTLINE(*-member-init): `construct` fills `inline_`.
  explicit ArgumentStruct(const Schema& schema) : schema_(schema) {
    if (schema.args_size > sizeof(inline_)) spilled_.resize(schema.args_size);
    schema.construct(schema, get());
  }
  ArgumentStruct(const ArgumentStruct&) = delete;
  ArgumentStruct& operator=(const ArgumentStruct&) = delete;
  ~ArgumentStruct() { schema_.destroy(get()); }

  void* get() { return spilled_.empty() ? inline_.data() : spilled_.data(); }

 private:
  const Schema& schema_;
  std::vector<std::byte> spilled_;
  alignas(std::max_align_t) std::array<std::byte, 3072> inline_;
};

}  // namespace infini::ops::detail
