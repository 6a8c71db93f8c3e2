#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "infini/export.h"

namespace infini {

// What the C++ API throws. A call that is refused has written nothing.
class INFINI_EXPORT Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kInvalidType,   // A wrong dtype.
    kInvalidValue,  // A wrong shape, device, slot, index or attribute.
    kNotSupported,  // A valid call that this device cannot run.
    kOutOfMemory,
    kRuntime,  // The system or a vendor's library failed.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const noexcept { return kind_; }

 private:
  Kind kind_;
};

}  // namespace infini
