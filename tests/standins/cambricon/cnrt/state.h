// What the files of the stand-in for libcnrt share.
#pragma once

#include "standin/runtimes.h"
#include "standin_cnrt.h"

namespace standin::cnrt {

// The body of a function of CNRT's. Its failure becomes the thread's last error.
cnrtRet_t Entry(const char* name, const std::function<void()>& body);

inline void Require(bool holds, cnrtRet_t code, const char* rule) {
  if (!holds) throw Refusal(code, rule);
}

template <typename T>
T& Out(T* pointer) {
  Require(pointer != nullptr, cnrtErrorArgsInvalid, "a pointer argument is null");
  return *pointer;
}

// The current device. Its first use is counted as "contexts on device N".
int OpenDevice();

// Only devices 0 and 1, 2 and 3, and so on are linked.
inline bool AreLinked(int device, int peer) { return (device ^ 1) == peer; }

}  // namespace standin::cnrt
