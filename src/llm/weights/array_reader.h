// From a checkpoint's files to host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "llm/device/device.h"
#include "llm/weights/piece.h"

namespace infini::llm {

class ArrayReader {
 public:
  // Valid until the next call. `rows` is a part of `all_rows`, whose other parts are to follow.
  Tensor Read(const StoredArray& array, Range rows, Range all_rows, const Picks& columns);

 private:
  // The bytes from `first` on, counted from the array's start.
  const std::byte* Stage(const StoredArray& array, Range needed, Range wider);

  Buffer staged_{Buffer::Place::kPinned};
  // What that holds.
  std::string path_;
  Range held_;
  Buffer gathered_{Buffer::Place::kPinned};
};

}  // namespace infini::llm
