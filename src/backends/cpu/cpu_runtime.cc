#include "backends/cpu/cpu_runtime.h"

#include <sys/mman.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>
#include <string>

#include "runtime/fail.h"

namespace infini::cpu {
namespace {

using rt::DataType;
using rt::runtime::MemcpyKind;
using Timestamp = std::optional<std::chrono::steady_clock::time_point>;

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

thread_local int current_device = 0;

// What follows the colon on the first line that starts with `key`.
std::string ProcField(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t value = line.find_first_not_of(": \t", key.size());
    if (line.starts_with(key) && value != std::string::npos) return line.substr(value);
  }
  return {};
}

std::size_t MeminfoBytes(std::string_view key) {
  return std::strtoull(ProcField("/proc/meminfo", key).c_str(), nullptr, 10) * 1024;
}

// Work is done when its call returns, so a stream is only a name and an event only a time.
class CpuRuntime final : public rt::DeviceRuntime {
 public:
  // Any index may be made current, so that each rank can have its own.
  int DeviceCount() override { return 1; }
  void SetDevice(int device) override { current_device = device; }
  int CurrentDevice() override { return current_device; }
  void Synchronize() override {}

  std::string DeviceName(int /*device*/) override {
    const std::string name = ProcField("/proc/cpuinfo", "model name");
    return name.empty() ? "CPU" : name;
  }

  rt::Capabilities GetCapabilities(int /*device*/) override {
    rt::Capabilities capabilities;
    for (int i = 0; i <= static_cast<int>(DataType::kBool); ++i) {
      capabilities.dtypes.push_back(static_cast<DataType>(i));
    }
    capabilities.kv_block_size = 32;
    capabilities.lengths_on_host = true;
    capabilities.prefers_float32 = true;
    return capabilities;
  }

  void* Allocate(std::size_t size) override {
    const bool huge = size >= kHugePage;
    void* memory = nullptr;
    if (posix_memalign(&memory, huge ? kHugePage : kCacheLine, size) != 0) {
      Fail(Error::Kind::kOutOfMemory, "cannot allocate ", size, " bytes on cpu");
    }
    // Streaming weights through small pages spends much of its time on TLB misses.
    if (huge) madvise(memory, size, MADV_HUGEPAGE);
    return memory;
  }
  void* AllocateHost(std::size_t size) override { return Allocate(size); }
  void* AllocateAsync(std::size_t size, Stream /*stream*/) override { return Allocate(size); }
  void Free(void* ptr) override { std::free(ptr); }
  void FreeHost(void* ptr) override { Free(ptr); }
  void FreeAsync(void* ptr, Stream /*stream*/) override { Free(ptr); }
  Memory MemoryInfo() override { return {MeminfoBytes("MemAvailable"), MeminfoBytes("MemTotal")}; }

  void Copy(void* dst, const void* src, std::size_t size, MemcpyKind /*kind*/) override {
    std::memmove(dst, src, size);
  }
  void CopyAsync(void* dst, const void* src, std::size_t size, MemcpyKind kind,
                 Stream /*stream*/) override {
    Copy(dst, src, size, kind);
  }
  void Set(void* ptr, int value, std::size_t size) override { std::memset(ptr, value, size); }
  void SetAsync(void* ptr, int value, std::size_t size, Stream /*stream*/) override {
    Set(ptr, value, size);
  }

  Stream CreateStream() override { return new char; }
  void DestroyStream(Stream stream) override { delete static_cast<char*>(stream); }
  void SynchronizeStream(Stream /*stream*/) override {}
  void WaitEvent(Stream /*stream*/, Event /*event*/) override {}

  Event CreateEvent(unsigned int /*flags*/) override { return new Timestamp; }
  void RecordEvent(Event event, Stream /*stream*/) override {
    *static_cast<Timestamp*>(event) = std::chrono::steady_clock::now();
  }
  bool IsEventDone(Event /*event*/) override { return true; }
  void SynchronizeEvent(Event /*event*/) override {}
  void DestroyEvent(Event event) override { delete static_cast<Timestamp*>(event); }

  float ElapsedMilliseconds(Event start, Event end) override {
    const Timestamp& from = *static_cast<Timestamp*>(start);
    const Timestamp& to = *static_cast<Timestamp*>(end);
    if (!from || !to) FailValue(from ? "end" : "start", " must have been recorded, but was not");
    return std::chrono::duration<float, std::milli>(*to - *from).count();
  }
};

}  // namespace

rt::DeviceRuntime& Runtime() {
  static auto* runtime = new CpuRuntime;
  return *runtime;
}

}  // namespace infini::cpu
