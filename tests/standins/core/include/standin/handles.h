// The record of the opaque handles that are alive.
#pragma once

#include <cstdint>

namespace standin {

// Counted as "live <kind>". A later handle may get its address, but never its serial number.
class Handle {
 public:
  Handle(const char* kind);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

 private:
  const char* kind_;
};

bool IsLive(const Handle* handle);
// A fault if the handle has been destroyed.
uint64_t SerialOf(const Handle* handle, const char* name);

}  // namespace standin
