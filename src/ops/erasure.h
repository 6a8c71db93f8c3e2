// Typed functions behind the `void*` signatures of the schema's tables.
#pragma once

#include <new>

#include "ops/schema.h"

namespace infini::ops::detail {

template <typename Args>
void Construct(const Schema& /*schema*/, void* args) {
  new (args) Args;
}

template <typename Args>
void Destroy(void* args) {
  static_cast<Args*>(args)->~Args();
}

template <typename Args, void (*kFunction)(const Args&)>
void Erased(const void* args) {
  kFunction(*static_cast<const Args*>(args));
}

inline bool Always(const void* /*args*/) { return true; }

template <typename Args, auto kMember>
bool IsGiven(const void* args) {
  return (static_cast<const Args*>(args)->*kMember).has_value();
}

}  // namespace infini::ops::detail
