// Shared memory: every block finds all its bits set, and a page that faults after each variable.
#include <cstring>

#include "block.h"
#include "pages.h"

namespace standin::gpu {
namespace {

constexpr std::size_t kWindowBytes = std::size_t{1} << 30;
constexpr std::size_t kMostDynamicBytes = std::size_t{256} << 10;

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): nothing can run without it.
char* const window = Reserve(kWindowBytes);
std::size_t block_bytes;
std::size_t block_limit;

// The end of `size` new bytes.
char* Claim(std::size_t size) {
  static std::size_t used = 0;
  const std::size_t mapped = RoundUp(size, PageSize());
  MakeWritable(window + used + PageSize(), mapped);
  return window + (used += PageSize() + mapped);
}

}  // namespace

SharedVariable::SharedVariable(std::size_t size, std::size_t alignment)
    : bytes(Claim(size) - RoundUp(size, alignment)), size(size) {}

void SharedVariable::EnterBlock() {
  block_serial = position.block_serial;
  std::memset(bytes, 0xFF, size);
  block_bytes += size;
  if (block_bytes > block_limit) {
    Fail("%zu bytes of shared memory are above the limit of %zu", block_bytes, block_limit);
  }
}

void ResetSharedMemory(std::size_t dynamic_bytes, std::size_t limit) {
  static char* const end = Claim(kMostDynamicBytes);
  const std::size_t size = RoundUp(dynamic_bytes, 16);
  position.dynamic_shared = std::memset(end - size, 0xFF, size);
  block_bytes = dynamic_bytes;
  block_limit = limit;
}

std::uint32_t SharedAddress(const void* pointer) {
  const auto offset = static_cast<std::size_t>(static_cast<const char*>(pointer) - window);
  if (offset >= kWindowBytes) Fail("%p is not in shared memory", pointer);
  return offset;
}

char* SharedPointer(std::uint32_t address) { return window + address % kWindowBytes; }

}  // namespace standin::gpu
