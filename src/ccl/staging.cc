#include "ccl/staging.h"

#include <cstring>
#include <map>
#include <utility>

#include "ccl/pieces.h"
#include "ccl/side_by_side.h"
#include "runtime/device_memory.h"
#include "runtime/registry.h"

namespace infini::ccl {
namespace {

using rt::runtime::MemcpyKind;

// Pinned memory: twice the first for collectives, and the second for each lane of messages in use.
constexpr std::size_t kCollectiveBytes = std::size_t{4} << 20;
constexpr std::size_t kMessageBytes = std::size_t{1} << 20;

class StagedEndpoint final : public Endpoint {
 public:
  StagedEndpoint(std::unique_ptr<Endpoint> host, JobPlace place, rt::Device device)
      : host_(std::move(host)),
        place_(place),
        device_(device.index()),
        runtime_(rt::PlatformRuntime(device.type())),
        memory_(dynamic_cast<rt::DeviceMemory*>(&runtime_)),
        pinned_(2 * place.size + 1) {}
  StagedEndpoint(const StagedEndpoint&) = delete;
  StagedEndpoint& operator=(const StagedEndpoint&) = delete;

  ~StagedEndpoint() override {
    try {
      for (std::byte* memory : pinned_) {
        if (memory != nullptr) runtime_.FreeHost(memory);
      }
    } catch (...) {  // NOLINT(bugprone-empty-catch): a lost device has nothing to give back.
    }
  }

  void Run(const Call& call) override {
    const rt::DeviceGuard guard(runtime_, device_);
    if (runtime_.IsCapturing(call.stream)) {
      Fail(Error::Kind::kNotSupported, "a call that is staged through the host cannot be captured");
    }
    try {
      RunPieces(call);
    } catch (...) {
      Abort();
      throw;
    }
  }

  void Abort() override { host_->Abort(); }

 private:
  void RunPieces(const Call& call) {
    const Signature& whole = call.signature;
    const bool is_message = whole.IsMessage();
    std::byte*& pinned = pinned_[call.lane()];
    if (pinned == nullptr) {
      pinned = static_cast<std::byte*>(
          runtime_.AllocateHost(is_message ? kMessageBytes : 2 * kCollectiveBytes));
    }
    std::byte* received = is_message ? pinned : pinned + kCollectiveBytes;
    const std::size_t blocks = whole.traits().scatters || whole.traits().gathers ? place_.size : 1;
    Pieces pieces(whole, is_message ? kMessageBytes : kCollectiveBytes / blocks);
    runtime_.SynchronizeStream(call.stream);
    do {
      const std::size_t size = pieces.size();
      Call piece{whole, pinned, received, nullptr, call.concurrent};
      piece.signature.count = size / rt::ElementSize(whole.dtype);
      const std::size_t sent_bytes = piece.signature.SendBytes(place_.rank, place_.size);
      for (std::size_t block = 0; block * size < sent_bytes; ++block) {
        const auto* from = static_cast<const std::byte*>(call.send) + pieces.OffsetIn(block);
        Copy(pinned + block * size, from, size, MemcpyKind::kMemcpyDeviceToHost, call);
      }
      runtime_.SynchronizeStream(call.stream);
      host_->Run(piece);
      const std::size_t received_bytes = piece.signature.RecvBytes(place_.rank, place_.size);
      for (std::size_t block = 0; block * size < received_bytes; ++block) {
        auto* to = static_cast<std::byte*>(call.recv) + pieces.OffsetIn(block);
        Copy(to, received + block * size, size, MemcpyKind::kMemcpyHostToDevice, call);
      }
    } while (pieces.Next());
    runtime_.SynchronizeStream(call.stream);
  }

  // `kind` holds if the caller's side is on the device.
  void Copy(void* to, const void* from, std::size_t size, MemcpyKind kind, const Call& call) {
    const void* callers = kind == MemcpyKind::kMemcpyDeviceToHost ? from : to;
    if (memory_ != nullptr && memory_->IsOnDevice(callers)) {
      runtime_.CopyAsync(to, from, size, kind, call.stream);
    } else {
      std::memcpy(to, from, size);
    }
  }

  std::unique_ptr<Endpoint> host_;
  JobPlace place_;
  int device_;
  rt::DeviceRuntime& runtime_;
  rt::DeviceMemory* memory_;
  // By lane.
  std::vector<std::byte*> pinned_;
};

class Staging final : public DecliningTransport {
 public:
  // Each lane gets a thread: were pieces to take turns, one late peer would hold up the others.
  void RunGroup(std::span<const Submission> submissions) override {
    std::map<std::pair<Endpoint*, std::size_t>, std::vector<Call>> lanes;
    for (const auto& [endpoint, call] : submissions) {
      lanes[{endpoint, call.lane()}].emplace_back(call).concurrent = true;
    }
    RunSideBySide(submissions, lanes, [](const auto& lane) {
      for (const Call& call : lane.second) lane.first.first->Run(call);
    });
  }
};

}  // namespace

Link Stage(std::unique_ptr<Endpoint> host_endpoint, JobPlace place, rt::Device device) {
  static auto* staging = new Staging;
  return {staging, std::make_unique<StagedEndpoint>(std::move(host_endpoint), place, device)};
}

}  // namespace infini::ccl
