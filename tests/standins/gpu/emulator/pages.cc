// A protection key opens device memory to one thread in a few cycles. On a processor without keys,
// device work opens each allocation by faulting on it, since opening them all for every launch is
// slow. It then stays open, to all threads, for as long as any of them runs device work.
#include "pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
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

struct sigaction outer_handler;

void HandleFault(int signal, siginfo_t* info, void* /*context*/) {
  if (!OpenOnFault(info->si_addr)) sigaction(signal, &outer_handler, nullptr);
}

struct Mappings {
  const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  std::mutex mutex;
  std::map<char*, std::size_t> live;
  std::map<char*, std::size_t> opened;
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
    if (users == 0) {
      for (const auto& [pages, size] : opened) mprotect(pages, size, PROT_NONE);
      opened.clear();
      sigaction(SIGSEGV, &outer_handler, nullptr);
    } else if (users == change) {
      struct sigaction action = {};
      action.sa_sigaction = HandleFault;
      action.sa_flags = SA_SIGINFO | SA_ONSTACK;
      sigaction(SIGSEGV, &action, &outer_handler);
    }
  }

  // The caller holds the mutex.
  void Open(char* pages, std::size_t size) {
    if (key >= 0) return;
    MakeWritable(pages, size);
    opened[pages] = size;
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
  mappings.Open(pages, mapped);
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
  mappings.Open(pages, mapped);
  if (!IsUntouched(pages, bytes) || !IsUntouched(bytes + size, pages + mapped)) {
    RecordFault("something wrote just outside an allocation of " + std::to_string(size) + " bytes");
  }
  if (mmap(pages, mapped, PROT_NONE, kAnonymous | MAP_FIXED, -1, 0) != pages) {
    throw std::runtime_error("the emulator cannot release pages");
  }
  mappings.live.erase(pages);
  mappings.opened.erase(pages);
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

bool OpenOnFault(void* address) {
  Mappings& mappings = TheMappings();
  if (access_depth == 0 || mappings.key >= 0) return false;
  const std::scoped_lock lock(mappings.mutex);
  char* byte = static_cast<char*>(address);
  const auto after = mappings.live.upper_bound(byte);
  if (after == mappings.live.begin()) return false;
  const auto [pages, size] = *std::prev(after);
  if (byte >= pages + size) return false;
  mappings.Open(pages, size);
  return true;
}

DeviceAccess::DeviceAccess() {
  if (access_depth++ == 0) TheMappings().ChangeUsers(1);
}

DeviceAccess::~DeviceAccess() {
  if (--access_depth == 0) TheMappings().ChangeUsers(-1);
}

}  // namespace standin::gpu
