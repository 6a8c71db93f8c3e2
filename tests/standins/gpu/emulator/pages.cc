// A protection key opens device memory to one thread in a few cycles. On a processor without keys,
// every allocation is opened, to all threads, for as long as any of them runs device work.
#include "pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>

namespace standin::gpu {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kReservation = std::size_t{1} << 30;
constexpr int kWritable = PROT_READ | PROT_WRITE;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

struct Mappings {
  const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  std::mutex mutex;
  std::map<char*, std::size_t> live;
  int users = 0;
  char* next = nullptr;
  std::size_t left = 0;

  // Never reused, so that freed memory faults.
  char* NewAddress(std::size_t size) {
    const std::size_t span = PageSize() + size + PageSize();
    if (span > left) next = Reserve(left = std::max(span, kReservation));
    left -= span;
    return (next += span) - span + PageSize();
  }

  void ChangeUsers(int change) {
    if (key >= 0) {
      pkey_set(key, change > 0 ? 0 : PKEY_DISABLE_ACCESS);
      return;
    }
    const std::scoped_lock lock(mutex);
    users += change;
    for (const auto& [pages, size] : live) mprotect(pages, size, users > 0 ? kWritable : PROT_NONE);
  }
};

Mappings& TheMappings() {
  static auto* mappings = new Mappings;
  return *mappings;
}

thread_local int access_depth = 0;

void* Map(std::size_t size) {
  const DeviceAccess access;
  Mappings& mappings = TheMappings();
  const std::scoped_lock lock(mappings.mutex);
  const std::size_t mapped = RoundUp(size, PageSize());
  char* pages = mappings.NewAddress(mapped);
  if (mmap(pages, mapped, kWritable, kAnonymous | MAP_FIXED | MAP_POPULATE, -1, 0) != pages) {
    return nullptr;
  }
  pkey_mprotect(pages, mapped, kWritable, mappings.key);
  std::memset(pages, 0xFF, mapped);
  mappings.live[pages] = mapped;
  return pages + mapped - RoundUp(size, kAlignment);
}

bool IsUntouched(const char* begin, const char* end) {
  return std::string_view(begin, end).find_first_not_of('\xFF') == std::string_view::npos;
}

void Unmap(void* base, std::size_t size) {
  const DeviceAccess access;
  Mappings& mappings = TheMappings();
  const std::scoped_lock lock(mappings.mutex);
  char* bytes = static_cast<char*>(base);
  const auto [pages, mapped] = *std::prev(mappings.live.upper_bound(bytes));
  if (!IsUntouched(pages, bytes) || !IsUntouched(bytes + size, pages + mapped)) {
    RecordFault("something wrote just outside an allocation of " + std::to_string(size) + " bytes");
  }
  if (mmap(pages, mapped, PROT_NONE, kAnonymous | MAP_FIXED, -1, 0) != pages) {
    throw std::runtime_error("the emulator cannot release pages");
  }
  mappings.live.erase(pages);
}

}  // namespace

const Pages kDevicePages = {Map, Unmap};

std::size_t PageSize() { return getpagesize(); }

char* Reserve(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_NONE, kAnonymous, -1, 0);
  if (pages == MAP_FAILED) throw std::runtime_error("the emulator is out of addresses");
  return static_cast<char*>(pages);
}

void MakeWritable(char* pages, std::size_t size) {
  if (mprotect(pages, size, kWritable) != 0) throw std::bad_alloc();
}

DeviceAccess::DeviceAccess() {
  if (access_depth++ == 0) TheMappings().ChangeUsers(1);
}

DeviceAccess::~DeviceAccess() {
  if (--access_depth == 0) TheMappings().ChangeUsers(-1);
}

}  // namespace standin::gpu
