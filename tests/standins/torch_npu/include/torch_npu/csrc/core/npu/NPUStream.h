#pragma once

#include <acl/acl_base.h>
#include <c10/core/Stream.h>

#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): torch_npu's names.
namespace c10_npu {

class NPUStream {
 public:
  explicit NPUStream(c10::Stream stream) : stream_(stream) {}

  c10::Stream unwrap() const { return stream_; }
  // Empties the current device's host queue, unless the stream is external. Null if a task failed.
  aclrtStream stream(bool need_empty = true) const;

 private:
  c10::Stream stream_;
};

NPUStream getDefaultNPUStream(c10::DeviceIndex index);
NPUStream getCurrentNPUStream(c10::DeviceIndex index);
NPUStream getStreamFromExternal(aclrtStream stream, c10::DeviceIndex index);

}  // namespace c10_npu
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop
