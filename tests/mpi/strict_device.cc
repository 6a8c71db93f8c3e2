// A device for the tests of staging. Its memory cannot be read from the host, a stream does
// nothing until it is synchronised, and it copies only to and from pinned memory.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>

#include "runtime/backend.h"
#include "runtime/device_memory.h"
#include "runtime/fail.h"

namespace infini::rt {
namespace {

// Device addresses are the first half of a mapping, and their contents lie in the second.
constexpr std::size_t kDeviceBytes = std::size_t{1} << 30;

class StrictDevice final : public DeviceRuntime, public DeviceMemory {
 public:
  StrictDevice() { mprotect(base_ + kDeviceBytes, kDeviceBytes, PROT_READ | PROT_WRITE); }

  char* base() const { return base_; }
  std::size_t pinned_bytes() const {
    std::size_t total = 0;
    for (const auto& [start, size] : pinned_) total += size;
    return total;
  }

  void Queue(Stream stream, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    queued_[stream].push_back(std::move(work));
  }

  bool IsOnDevice(const void* address) override {
    return address >= base_ && address < base_ + kDeviceBytes;
  }
  int DeviceCount() override { return 4; }
  void SetDevice(int device) override { current = device; }
  int CurrentDevice() override { return current; }

  void* AllocateHost(std::size_t size) override {
    const std::scoped_lock lock(mutex_);
    return pinned_.emplace(new char[size], size).first->first;
  }
  void FreeHost(void* ptr) override {
    const std::scoped_lock lock(mutex_);
    pinned_.erase(static_cast<char*>(ptr));
    delete[] static_cast<char*>(ptr);
  }

  void CopyAsync(void* dst, const void* src, std::size_t size, runtime::MemcpyKind kind,
                 Stream stream) override {
    const bool uploads = kind == runtime::kMemcpyHostToDevice;
    if (!IsOnDevice(uploads ? dst : src) || !IsPinned(uploads ? src : dst, size)) Refuse();
    Queue(stream, [=] {
      std::memcpy(static_cast<char*>(dst) + (uploads ? kDeviceBytes : 0),
                  static_cast<const char*>(src) + (uploads ? 0 : kDeviceBytes), size);
    });
  }

  void SynchronizeStream(Stream stream) override {
    const std::scoped_lock lock(mutex_);
    for (const auto& work : queued_[stream]) work();
    queued_.erase(stream);
  }

  std::string DeviceName(int) override { Refuse(); }
  Capabilities GetCapabilities(int) override { Refuse(); }
  void Synchronize() override { Refuse(); }
  void* Allocate(std::size_t) override { Refuse(); }
  void* AllocateAsync(std::size_t, Stream) override { Refuse(); }
  void Free(void*) override { Refuse(); }
  void FreeAsync(void*, Stream) override { Refuse(); }
  Memory MemoryInfo() override { Refuse(); }
  void Copy(void*, const void*, std::size_t, runtime::MemcpyKind) override { Refuse(); }
  void Set(void*, int, std::size_t) override { Refuse(); }
  void SetAsync(void*, int, std::size_t, Stream) override { Refuse(); }
  Stream CreateStream() override { Refuse(); }
  void DestroyStream(Stream) override { Refuse(); }
  void WaitEvent(Stream, Event) override { Refuse(); }
  Event CreateEvent(unsigned int) override { Refuse(); }
  void RecordEvent(Event, Stream) override { Refuse(); }
  bool IsEventDone(Event) override { Refuse(); }
  void SynchronizeEvent(Event) override { Refuse(); }
  void DestroyEvent(Event) override { Refuse(); }
  float ElapsedMilliseconds(Event, Event) override { Refuse(); }

 private:
  [[noreturn]] static void Refuse() { Fail(Error::Kind::kRuntime, "the strict device refuses"); }

  bool IsPinned(const void* address, std::size_t size) {
    const std::scoped_lock lock(mutex_);
    const auto* first = static_cast<const char*>(address);
    return std::ranges::any_of(pinned_, [&](const auto& block) {
      return first >= block.first && first + size <= block.first + block.second;
    });
  }

  static inline thread_local int current = 0;
  char* base_ = static_cast<char*>(mmap(nullptr, 2 * kDeviceBytes, PROT_NONE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::mutex mutex_;
  std::map<char*, std::size_t> pinned_;
  std::map<Stream, std::vector<std::function<void()>>> queued_;
};

StrictDevice& Instance() {
  static auto* device = new StrictDevice;
  return *device;
}

void Initialize(Backend& backend) { backend.runtime = &Instance(); }

}  // namespace

// What the test program uses, in the place of kernels.
extern "C" {

INFINI_EXPORT void* StrictMemory() { return Instance().base(); }
INFINI_EXPORT int StrictCurrentDevice() { return Instance().CurrentDevice(); }
INFINI_EXPORT std::size_t StrictPinnedBytes() { return Instance().pinned_bytes(); }
INFINI_EXPORT void StrictSynchronize(void* stream) { Instance().SynchronizeStream(stream); }

INFINI_EXPORT void StrictQueueCopy(char* to, const char* from, std::size_t size, void* stream) {
  if (Instance().IsOnDevice(to)) to += kDeviceBytes;
  if (Instance().IsOnDevice(from)) from += kDeviceBytes;
  Instance().Queue(stream, [=] { std::memcpy(to, from, size); });
}
}

}  // namespace infini::rt

INFINI_BACKEND(infini::rt::Initialize);
