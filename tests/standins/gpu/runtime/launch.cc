// The limits of a launch.
#include <atomic>
#include <utility>

#include "emulator/block.h"
#include "state.h"

namespace standin::gpu {
namespace {

std::atomic<unsigned> tallest_grid = 65535;

int& AllowedSharedBytes(const void* kernel) {
  static auto* allowed = new std::map<std::pair<const void*, int>, int>;
  const std::scoped_lock lock(StateMutex());
  return (*allowed)[{kernel, CurrentDevice()}];
}

bool Fits(const Index& size, const Index& most) {
  return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

}  // namespace

void AllowSharedMemory(const void* kernel, int bytes, int most) {
  Require(bytes >= 0 && bytes <= most, kInvalidValue, "the device has less shared memory");
  AllowedSharedBytes(kernel) = bytes;
}

int AllowedSharedMemory(const void* kernel, int unless_set) {
  const int bytes = AllowedSharedBytes(kernel);
  return bytes > 0 ? bytes : unless_set;
}

void LaunchKernel(const char* name, const Launch& launch, const void* kernel,
                  const Invocation* invocation) {
  const std::shared_ptr<const Invocation> owned(invocation);
  RuntimeCall(name, [&] {
    const Description description = Describe(*owned);
    const Model& model = launch.model;
    const auto threads = static_cast<int>(launch.block.x * launch.block.y * launch.block.z);
    Require(Fits(launch.grid, {0x7FFFFFFF, tallest_grid, tallest_grid}), kInvalidConfiguration,
            "the grid is empty or too large");
    Require(Fits(launch.block, {kMostThreads, kMostThreads, 64}) && threads <= kMostThreads,
            kInvalidConfiguration, "the block is empty or too large");
    Require(threads <=
                (description.most_threads > 0 ? description.most_threads : model.unbounded_threads),
            kLaunchOutOfResources, "the block is larger than the kernel's launch bounds");
    const int allowed = AllowedSharedMemory(kernel, model.shared_bytes);
    Require(std::cmp_less_equal(launch.shared_bytes, allowed), kInvalidValue,
            "more dynamic shared memory than the kernel is allowed");
    Require(DeviceOfStream(launch.stream) == CurrentDevice(), kInvalidHandle,
            "the stream is not of the current device");
    const std::size_t limit =
        allowed != model.shared_bytes ? model.opt_in_shared_bytes : model.shared_bytes;
    Submit(launch.stream, [=] { RunGrid(launch, *owned, limit); });
    Count("kernel launches");
    Count(std::string("kernel ") + description.name);
  });
}

}  // namespace standin::gpu

// For tests: sets the limit on a grid's y and z, and returns the one before.
extern "C" unsigned standin_limit_grid_height(unsigned most) {
  return standin::gpu::tallest_grid.exchange(most);
}
