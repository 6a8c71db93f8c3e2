// A simulated accelerator, on which the stand-ins for vendors' libraries are built.
//
// Queued work runs only when something waits for it, and then only as much as that wait requires.
// Device memory faults when the host touches it, and its addresses are never reused.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace standin {

// Calls

// A broken rule that the vendor's library answers with an error code.
struct Refusal : std::runtime_error {
  Refusal(int code, const std::string& message) : std::runtime_error(message), code(code) {}
  int code;
};

// The body of a vendor's function. Counts the call under `name` and returns 0, the code injected
// for `name` (without running `body`), or that of a `Refusal`. Any other exception is a fault.
int Call(const char* name, const std::function<void()>& body);

// Why this thread's latest `Call` failed. Reading clears it.
std::string TakeLastMessage();

// Records a broken rule that real hardware would let pass, or punish later. It fails the test.
void RecordFault(const std::string& message);

// Counters named "live ..." are compared before and after a test to find leaks.
void Count(const std::string& counter, std::int64_t change = 1);

// STANDIN_DEVICES, else 2.
int DeviceCount();

// Memory

enum class Space : std::uint8_t { kDevice, kPinned };

struct Allocation {
  Space space;
  int device;
  std::uintptr_t base;
  std::size_t size;
};

inline constexpr std::size_t kDeviceCapacity = std::size_t{4} << 30;

// Device memory whose bytes lie at its own addresses, for a stand-in that runs real kernels.
struct Pages {
  void* (*map)(std::size_t size);
  void (*unmap)(void* base, std::size_t size);
};

// Aligned to 64 bytes and no more, with every bit set (NaN, or -1), unless `pages` provide it.
// Null if the device is full.
void* Allocate(Space space, int device, std::size_t size, const Pages* pages = nullptr);
// At once, whatever is queued. False unless `base` starts a live allocation of that space.
bool Free(Space space, void* base);
// The live allocation that holds `address`.
std::optional<Allocation> Find(const void* address);
std::size_t BytesInUse(int device);

// Where the host can reach `size` bytes at a device address. Call it inside the queued work, so
// that freed memory is noticed. Throws, which is a fault, unless they lie in one live allocation
// of `device` (of any device, if negative).
void* Access(const void* address, std::size_t size, int device = -1);

template <typename T>
T* AccessAs(const void* address, std::size_t count, int device = -1) {
  return static_cast<T*>(Access(address, count * sizeof(T), device));
}

// Streams

// If it throws, that is a fault, and the next wait for its stream fails.
using Work = std::function<void()>;

class Stream;
using StreamPtr = std::shared_ptr<Stream>;

// The point after all the work that a stream had been given at some moment. An event holds one.
struct Mark {
  StreamPtr stream;
  std::uint64_t position = 0;
};

StreamPtr NewStream(int device);
int DeviceOf(const StreamPtr& stream);
void Enqueue(const StreamPtr& stream, Work work);
Mark EndOf(const StreamPtr& stream);
// Later work of `stream` runs after `mark`.
void EnqueueWait(const StreamPtr& stream, const Mark& mark);
bool IsReached(const Mark& mark);
// Runs the work before `mark`, and what that waits for. Returns the reason if some of it failed.
std::optional<std::string> Reach(const Mark& mark);

// Work that several streams do together, such as a collective.
class Meeting;
using MeetingPtr = std::shared_ptr<Meeting>;

// `work` runs once, when all `parties` have joined and each has finished its earlier work. A wait
// for it blocks until other threads have made the missing parties join; after a deadline it fails.
MeetingPtr NewMeeting(int parties, Work work);
void Join(const StreamPtr& stream, const MeetingPtr& meeting);

}  // namespace standin

// For tests, through ctypes.
extern "C" {
// A function's name gives the number of its calls.
std::int64_t standin_count(const char* counter);
// Lines of "name=value". Valid until this thread's next call, as is the next.
const char* standin_counters();
// The faults recorded since the last call, one a line.
const char* standin_take_faults();
// After `skip` more calls of `function`, one returns `code`; all do if `skip` is negative.
void standin_inject(const char* function, int code, int skip);
// Returns how many injections had not fired.
int standin_clear_injections();
// While on, calls of `function` succeed and do nothing: as if the caller had left them out.
void standin_ignore(const char* function, int on);
void standin_set_deadline(double seconds);

// Fails the next call from a place that has not been failed before, unless the function's name
// holds one of the words in `spared`.
void standin_fail_new_site(const char* spared);
// Ends that, and gives the function that failed, or an empty string.
const char* standin_take_failed_function();
// Lets the latest such place fail again.
void standin_forget_failed_site();

// Memory of device 0 that starts as zeros, costs only the pages that are touched, and is within
// the host's reach.
void* standin_allocate_sparse(std::size_t size);
void standin_free_sparse(void* base);
}
