// The runtime's calls, with owners and exceptions.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "infini/ops.h"
#include "llm/device/profile.h"

namespace infini::llm {

using ops::DataType;
using ops::Device;
using ops::Tensor;

inline constexpr Device kHost{};

// Throws the runtime's message unless the call succeeded.
void Check(rt::runtime::Error status);

Device CurrentDevice();

// Makes a platform the calling thread's current one for a while. An accelerator that is chosen
// meanwhile stays chosen: a thread that had none reports device 0, and going back would open that.
class PlatformScope {
 public:
  explicit PlatformScope(Device::Type type);
  PlatformScope(const PlatformScope&) = delete;
  PlatformScope& operator=(const PlatformScope&) = delete;
  ~PlatformScope();

 private:
  Device::Type previous_type_;
  std::optional<int> host_index_;
};

// A stream of the current device, and the work that can be put on it.
class Queue {
 public:
  explicit Queue(Device device);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  Device device() const { return device_; }
  const ops::Handle& handle() const { return handle_; }
  void* stream() const { return handle_.stream(); }

  template <typename Operator, typename... Arguments>
  void Run(const Arguments&... arguments) const {
    Timed(OperatorName<Operator>(), [&] { Operator::Call(handle_, ops::Config(), arguments...); });
  }

  // Calls `work`, which queues something. While there is a profile, also waits for it and adds its
  // time under `name`, a literal.
  template <typename Work>
  void Timed(std::string_view name, const Work& work) const {
    const Instant start = profile_ != nullptr ? WhenIdle() : Instant();
    work();
    if (profile_ != nullptr) Record(name, start);
  }
  void set_profile(Profile* profile) { profile_ = profile; }

  // While its work goes into a graph.
  bool is_recording() const { return is_recording_; }
  void set_recording(bool is_recording) { is_recording_ = is_recording; }

  // Host memory must stay as it is until the next `Synchronize`.
  void Upload(void* to, const void* from, std::size_t size) const;
  void Download(void* to, const void* from, std::size_t size) const;
  void Copy(void* to, const void* from, std::size_t size) const;
  void Zero(void* data, std::size_t size) const;
  void Synchronize() const;

 private:
  using Instant = std::chrono::steady_clock::time_point;

  Instant WhenIdle() const;
  void Record(std::string_view name, Instant start) const;

  Device device_;
  ops::Handle handle_;
  Profile* profile_ = nullptr;
  bool is_recording_ = false;
};

// Memory of the current device, or host memory that it can copy without waiting.
class Buffer {
 public:
  enum class Place : std::uint8_t { kDevice, kPinned };

  explicit Buffer(Place place = Place::kDevice);

  std::byte* data() const { return static_cast<std::byte*>(memory_.get()); }
  std::size_t size() const { return size_; }

  // Growing loses the contents, so no queued work may be using them.
  std::byte* Reserve(std::size_t size);

  // A dense tensor at the start of the buffer, which grows to hold it.
  Tensor Hold(const Tensor::Shape& shape, DataType dtype, Device device);

 private:
  Place place_;
  std::unique_ptr<void, rt::runtime::Error (*)(void*)> memory_;
  std::size_t size_ = 0;
};

}  // namespace infini::llm
