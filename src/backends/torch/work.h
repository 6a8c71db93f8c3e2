#pragma once

#include <string_view>

namespace infini::aten {

// A reference to a piece of ATen code. To a stream adapter, it is the argument struct.
class Work {
 public:
  static constexpr std::string_view kName = "work";

  template <typename Body>
  Work(const Body& body)
      : body_(&body), call_([](const void* erased) { (*static_cast<const Body*>(erased))(); }) {}

  void operator()() const { call_(body_); }

 private:
  const void* body_;
  void (*call_)(const void* body);
};

}  // namespace infini::aten
