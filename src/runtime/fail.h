// Building and throwing error messages.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "infini/error.h"
#include "infini/rt/data_type.h"
#include "infini/rt/device.h"
#include "infini/rt/small_vector.h"

namespace infini {

INFINI_EXPORT std::string Text(double value);
inline std::string Text(std::string_view text) { return std::string(text); }
inline std::string Text(rt::DataType dtype) { return Text(rt::StringFromDataType(dtype)); }
inline std::string Text(rt::Device::Type type) { return Text(rt::Device::StringFromType(type)); }
inline std::string Text(const rt::Device& device) { return device.ToString(); }

template <typename T>
  requires std::is_integral_v<T>
std::string Text(T value) {
  return std::to_string(value);
}

template <typename Range>
std::string Join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : separator).append(Text(item));
  return text;
}

template <typename T>
std::string Text(const rt::detail::SmallVector<T>& values) {
  return Text("[").append(Join(values)).append("]");
}

template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::string text;
  (text.append(Text(parts)), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Error::Kind kind, const Parts&... parts) {
  throw Error(kind, Concat(parts...));
}

template <typename... Parts>
[[noreturn]] void FailValue(const Parts&... parts) {
  Fail(Error::Kind::kInvalidValue, parts...);
}

template <typename... Parts>
[[noreturn]] void FailType(const Parts&... parts) {
  Fail(Error::Kind::kInvalidType, parts...);
}

}  // namespace infini
