// Device addresses lie in pages that nobody may touch; the bytes are kept elsewhere.
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <sstream>

#include "standin/core.h"

namespace standin {
namespace {

constexpr std::size_t kAlignment = 64;
constexpr std::size_t kReservation = std::size_t{64} << 20;

struct Block {
  Allocation allocation;
  char* bytes;
  const Pages* pages;
};

struct Heap {
  std::mutex mutex;
  std::map<std::uintptr_t, Block> blocks;
  std::map<int, std::size_t> in_use;
  char* next = nullptr;
  std::size_t left = 0;

  // An odd multiple of the alignment, with a gap on both sides.
  char* NewAddress(std::size_t size) {
    const std::size_t span = (size / (2 * kAlignment) + 2) * 2 * kAlignment;
    if (span > left) {
      const std::size_t reserved = std::max(span, kReservation);
      void* pages = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (pages == MAP_FAILED) throw std::runtime_error("the stand-in is out of addresses");
      next = static_cast<char*>(pages);
      left = reserved;
    }
    char* address = next + kAlignment;
    next += span;
    left -= span;
    return address;
  }

  const Block* Holding(const void* pointer) const {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    const auto after = blocks.upper_bound(address);
    if (after == blocks.begin()) return nullptr;
    const Block& block = std::prev(after)->second;
    return address - block.allocation.base < block.allocation.size ? &block : nullptr;
  }
};

Heap& TheHeap() {
  static auto* heap = new Heap;
  return *heap;
}

const char* CounterOf(Space space) {
  return space == Space::kDevice ? "live allocations" : "live pinned allocations";
}

[[noreturn]] void FailAccess(const void* address, std::size_t size, const std::string& problem) {
  std::ostringstream message;
  message << "the " << size << " bytes at " << address << " " << problem;
  throw std::runtime_error(message.str());
}

}  // namespace

void* Allocate(Space space, int device, std::size_t size, const Pages* pages) {
  Heap& heap = TheHeap();
  const std::scoped_lock lock(heap.mutex);
  const bool on_device = space == Space::kDevice;
  if (size > kDeviceCapacity - (on_device ? heap.in_use[device] : 0)) return nullptr;
  void* bytes = nullptr;
  if (pages != nullptr) {
    bytes = pages->map(size);
  } else if (posix_memalign(&bytes, kAlignment, size) == 0) {
    std::memset(bytes, 0xFF, size);
  }
  if (bytes == nullptr) return nullptr;
  void* address = on_device && pages == nullptr ? heap.NewAddress(size) : bytes;
  const auto base = reinterpret_cast<std::uintptr_t>(address);
  heap.blocks[base] = {{space, device, base, size}, static_cast<char*>(bytes), pages};
  if (on_device) heap.in_use[device] += size;
  Count(CounterOf(space));
  return address;
}

bool Free(Space space, void* base) {
  Heap& heap = TheHeap();
  const std::scoped_lock lock(heap.mutex);
  const auto found = heap.blocks.find(reinterpret_cast<std::uintptr_t>(base));
  if (found == heap.blocks.end() || found->second.allocation.space != space) return false;
  const Block& block = found->second;
  if (space == Space::kDevice) heap.in_use[block.allocation.device] -= block.allocation.size;
  if (block.pages != nullptr) {
    block.pages->unmap(block.bytes, block.allocation.size);
  } else {
    std::free(block.bytes);
  }
  heap.blocks.erase(found);
  Count(CounterOf(space), -1);
  return true;
}

std::optional<Allocation> Find(const void* address) {
  const std::scoped_lock lock(TheHeap().mutex);
  const Block* block = TheHeap().Holding(address);
  return block == nullptr ? std::nullopt : std::optional(block->allocation);
}

std::size_t BytesInUse(int device) {
  const std::scoped_lock lock(TheHeap().mutex);
  return TheHeap().in_use[device];
}

void* Access(const void* address, std::size_t size, int device) {
  if (size == 0) return nullptr;
  const std::scoped_lock lock(TheHeap().mutex);
  const Block* block = TheHeap().Holding(address);
  if (block == nullptr || block->allocation.space != Space::kDevice) {
    FailAccess(address, size, "are not device memory, or have been freed");
  }
  const Allocation& allocation = block->allocation;
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(address) - allocation.base;
  if (size > allocation.size - offset) FailAccess(address, size, "pass their allocation's end");
  if (device >= 0 && device != allocation.device) {
    FailAccess(address, size, "are not on device " + std::to_string(device));
  }
  return block->bytes + offset;
}

}  // namespace standin

void* standin_allocate_sparse(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  const auto base = reinterpret_cast<std::uintptr_t>(pages);
  const std::scoped_lock lock(standin::TheHeap().mutex);
  standin::TheHeap().blocks[base] = {
      {standin::Space::kDevice, 0, base, size}, static_cast<char*>(pages), nullptr};
  return pages;
}

void standin_free_sparse(void* base) {
  const std::scoped_lock lock(standin::TheHeap().mutex);
  const auto block = standin::TheHeap().blocks.extract(reinterpret_cast<std::uintptr_t>(base));
  munmap(base, block.mapped().allocation.size);
}
