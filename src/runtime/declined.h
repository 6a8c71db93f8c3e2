#pragma once

#include <string>

#include "infini/error.h"

namespace infini::rt {

// Thrown by a running kernel that has written no output, when only the call's values or a vendor's
// library could tell it that the call is not for it. The next slot then runs, unless one was named.
class INFINI_EXPORT Declined : public Error {
 public:
  explicit Declined(const std::string& reason) : Error(Kind::kNotSupported, reason) {}
};

}  // namespace infini::rt
