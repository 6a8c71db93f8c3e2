// What the stand-ins for vendors' runtimes share.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "standin/core.h"

namespace standin {

// Never reused, and not readable.
void* NewHandle();

// Objects behind handles, counted as "live <plural>". The caller holds a lock.
template <typename T>
class HandleTable {
 public:
  // `invalid` is the vendor's code for any other handle.
  HandleTable(const std::string& plural, int invalid)
      : counter_("live " + plural), invalid_(invalid) {}

  void* Add(T value) {
    Count(counter_);
    return all_.emplace(NewHandle(), std::move(value)).first->first;
  }

  T& operator[](void* handle) {
    if (!all_.contains(handle)) throw Refusal(invalid_, "not one of the " + counter_);
    return all_.at(handle);
  }

  void Remove(void* handle) {
    (*this)[handle];
    all_.erase(handle);
    Count(counter_, -1);
  }

  std::map<void*, T>& all() { return all_; }

 private:
  std::string counter_;
  int invalid_;
  std::map<void*, T> all_;
};

// One side of a copy or fill, as it was when the call was made.
class CopyOperand {
 public:
  explicit CopyOperand(const void* address) : address_(address), allocation_(Find(address)) {}

  bool is_null() const { return address_ == nullptr; }
  bool is_pageable() const { return !allocation_; }
  // Negative for the host.
  int device() const;
  // Call it inside the queued work, so that freed memory is noticed.
  void* Bytes(std::size_t count) const;

 private:
  const void* address_;
  std::optional<Allocation> allocation_;
};

// A wait by the host, counted as "synchronizes" and "synchronizes on device N". If some of the work
// failed, it refuses with the vendor's code `failed`.
void WaitOnHost(int device, const std::vector<Mark>& marks, int failed);

}  // namespace standin
