#include "runtime/launch.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <vector>

#include "runtime/fail.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/registry.h"
#include "runtime/separate_scratch.h"

namespace infini::rt {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kSmallestBlock = std::size_t{2} << 20;
constexpr std::size_t kLargestKeptOnHost = std::size_t{64} << 20;

void* Carve(void*& next, std::size_t& left, std::size_t size) {
  if (next == nullptr || std::align(kAlignment, size, next, left) == nullptr) return nullptr;
  void* piece = next;
  next = static_cast<char*>(next) + size;
  left -= size;
  return piece;
}

}  // namespace

// Scratch memory of one stream, lent to one call at a time. The stream orders that call's work
// before the next borrower's, so the memory is reused without a synchronise.
class Arena {
 public:
  Arena(Device device, void* stream) : device_(device), stream_(stream) {}

  const Device& device() const { return device_; }
  void* stream() const { return stream_; }
  bool separates() const { return separates_; }

  void* Take(std::size_t size) {
    // Blocks are used in order, so a call that has run once fits them ever after.
    while (true) {
      if (void* piece = Carve(next_, left_, size)) return piece;
      if (used_ == blocks_.size()) Grow(size);
      next_ = blocks_[used_].memory;
      left_ = blocks_[used_++].size;
    }
  }

  void* TakeWholeBlock(std::size_t size) {
    while (used_ < blocks_.size() && blocks_[used_].size != size) ++used_;
    if (used_ == blocks_.size()) Grow(size);
    return blocks_[used_++].memory;
  }

  // On a device, queued work and captured graphs may point into any block, so all stay.
  void Rewind() {
    if (device_.type() == Device::Type::kCpu) {
      KeepNewest(!separates_ && NewestSize() <= kLargestKeptOnHost);
    }
    used_ = 0;
    next_ = nullptr;
  }

  void KeepNewest(bool keep) {
    while (blocks_.size() > (keep ? 1 : 0)) {
      PlatformRuntime(device_.type()).Free(blocks_.front().memory);
      blocks_.erase(blocks_.begin());
    }
  }

 private:
  struct Block {
    void* memory;
    std::size_t size;
  };

  std::size_t NewestSize() const { return blocks_.empty() ? 0 : blocks_.back().size; }

  void Grow(std::size_t size) {
    DeviceRuntime& runtime = PlatformRuntime(device_.type());
    if (runtime.IsCapturing(stream_)) {
      Fail(Error::Kind::kNotSupported,
           "scratch memory cannot grow during graph capture: run the call once beforehand, or "
           "pass a workspace");
    }
    // Doubling keeps the older blocks, together, smaller than the newest.
    const std::size_t grown =
        separates_ ? size : std::max({size, 2 * NewestSize(), kSmallestBlock});
    blocks_.reserve(blocks_.size() + 1);
    blocks_.push_back({runtime.Allocate(grown), grown});
  }

  Device device_;
  void* stream_;
  bool separates_ = SeparatesScratch();
  std::vector<Block> blocks_;
  std::size_t used_ = 0;
  void* next_ = nullptr;
  std::size_t left_ = 0;
};

namespace {

using Arenas = std::vector<std::unique_ptr<Arena>>;

Arenas& IdleArenas() {
  static auto* idle = new Arenas;
  return *idle;
}

template <typename Predicate>
std::unique_ptr<Arena> TakeIdleArena(const Predicate& matches) {
  const std::scoped_lock lock(ForkSafeMutex<Arena>());
  Arenas& idle = IdleArenas();
  // The latest one returned is the likeliest to be in cache.
  const auto found =
      std::find_if(idle.rbegin(), idle.rend(), [&](const auto& arena) { return matches(*arena); });
  if (found == idle.rend()) return nullptr;
  std::unique_ptr<Arena> arena = std::move(*found);
  idle.erase(std::next(found).base());
  return arena;
}

std::unique_ptr<Arena> BorrowArena(Device device, void* stream) {
  // CPU streams hold no pending work, and CPU devices share their memory.
  if (device.type() == Device::Type::kCpu) {
    device = Device();
    stream = nullptr;
  }
  std::unique_ptr<Arena> arena = TakeIdleArena(
      [&](const Arena& idle) { return idle.device() == device && idle.stream() == stream; });
  return arena ? std::move(arena) : std::make_unique<Arena>(device, stream);
}

}  // namespace

void* Launch::ScratchBytes(std::size_t count, std::size_t element_size) {
  if (count > std::numeric_limits<std::ptrdiff_t>::max() / element_size) {
    Fail(Error::Kind::kOutOfMemory, "cannot allocate ", count, " temporary elements");
  }
  // A vendor's kernel may touch up to 63 bytes past a tensor, as its allocator allows.
  const std::size_t gap = device_.type() == Device::Type::kCpu ? 0 : kAlignment;
  const std::size_t size = std::max(count * element_size, kAlignment) + gap;
  if (void* piece = Carve(workspace_, workspace_size_, size)) return piece;
  if (arena_ == nullptr) arena_ = BorrowArena(device_, stream_).release();
  if (!arena_->separates()) return arena_->Take(size);
  return arena_->TakeWholeBlock(std::max<std::size_t>(count * element_size, 1));
}

void Launch::ReturnArena() noexcept {
  std::unique_ptr<Arena> arena(arena_);
  arena->Rewind();
  const std::scoped_lock lock(ForkSafeMutex<Arena>());
  IdleArenas().push_back(std::move(arena));
}

void ReleaseScratch(Device::Type type, void* stream) {
  const auto is_of_stream = [&](const Arena& idle) {
    return idle.device().type() == type && idle.stream() == stream;
  };
  while (const std::unique_ptr<Arena> arena = TakeIdleArena(is_of_stream)) arena->KeepNewest(false);
}

}  // namespace infini::rt
