#include "runtime/fail.h"

#include <array>
#include <charconv>

namespace infini {

std::string Text(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace infini
