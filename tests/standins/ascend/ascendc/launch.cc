// Queues kernels on the simulated device's streams.
#include <strings.h>

#include <memory>

#include "ascendc_model.h"
#include "standin_acl.h"

namespace ascendc_model {
namespace {

constexpr std::uint32_t kMostBlocks = 65535;

thread_local int running_device = 0;

void* DeviceBytes(void* address, std::size_t bytes) {
  return standin::Access(address, bytes, running_device);
}

}  // namespace

bool RunsHere(const char* built_for) {
  const auto is_a2_or_a3 = [](const char* soc) {
    return strncasecmp(soc, "ascend910_93", 12) == 0 ||
           (strncasecmp(soc, "ascend910b", 10) == 0 && soc[10] != '\0');
  };
  static const bool chip_is = is_a2_or_a3(aclrtGetSocName());
  return chip_is && is_a2_or_a3(built_for);
}

std::uint32_t AllocateStatus(void** status, std::size_t size) {
  return aclrtMalloc(status, size, ACL_MEM_MALLOC_HUGE_FIRST);
}

std::uint32_t FreeStatus(void* status) { return aclrtFree(status); }

std::uint32_t Launch(const char* name, const char* built_for, std::uint32_t blocks, void* stream,
                     void* status, Kernel* kernel) {
  const std::shared_ptr<Kernel> owned(kernel);
  return standin::Call(name, [&] {
    // CANN's launcher reports success on another family of chips.
    if (!RunsHere(built_for)) return standin::RecordFault("the kernel is for another chip");
    standin::acl::Require(blocks >= 1 && blocks <= kMostBlocks, ACL_ERROR_RT_PARAM_INVALID,
                          "numBlocks must be 1 to 65535");
    standin::acl::Submit(stream, [owned, blocks, status, device = standin::acl::CurrentDevice()] {
      running_device = device;
      // Whether a kernel writes there is unknown, so here it may.
      DeviceBytes(status, sizeof(std::uint64_t));
      standin::Count("ascendc overlapped loads", RunBlocks(*owned, blocks, DeviceBytes));
      standin::Count("ascendc blocks", blocks);
    });
  });
}

}  // namespace ascendc_model
