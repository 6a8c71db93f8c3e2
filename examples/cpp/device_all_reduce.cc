// One thread all-reduces 1.0 and 2.0 on two devices: those of the machine's accelerator, such as
// two Ascend NPUs over HCCL, or else two ranks on the CPU.
#include <infini/rt.h>
#include <infiniccl/infiniccl.h>

#include <array>
#include <cstdio>
#include <cstdlib>

namespace rt = infini::rt;
namespace runtime = infini::rt::runtime;

static void Require(bool succeeded) {
  if (succeeded) return;
  std::fprintf(stderr, "%s%s\n", runtime::GetLastErrorMessage(), infinicclGetLastError(nullptr));
  std::exit(1);
}

// Both kinds of result are 0 on success.
#define CHECK(call) Require((call) == 0)

int main() {
  constexpr int kDevices = 2;
  std::array<infinicclComm_t, kDevices> comms{};
  std::array<void*, kDevices> buffers{};
  CHECK(infinicclCommInitAll(comms.data(), kDevices, nullptr));
  for (int device = 0; device < kDevices; ++device) {
    const float value = 1.0F + static_cast<float>(device);
    CHECK(runtime::SetDevice(device));
    CHECK(runtime::Malloc(&buffers[device], sizeof(value)));
    CHECK(runtime::Memcpy(buffers[device], &value, sizeof(value), runtime::kMemcpyHostToDevice));
  }

  // The group keeps the first device's call from waiting for the second's.
  CHECK(infinicclGroupStart());
  for (int device = 0; device < kDevices; ++device) {
    CHECK(infinicclAllReduce(buffers[device], buffers[device], 1, infinicclFloat32, infinicclSum,
                             comms[device], nullptr));
  }
  CHECK(infinicclGroupEnd());

  for (int device = 0; device < kDevices; ++device) {
    float sum = 0;
    CHECK(runtime::SetDevice(device));
    CHECK(runtime::StreamSynchronize(nullptr));
    CHECK(runtime::Memcpy(&sum, buffers[device], sizeof(sum), runtime::kMemcpyDeviceToHost));
    const rt::Device place(rt::runtime_device_type(), device);
    std::printf("%s: %.1f\n", place.ToString().c_str(), sum);
    CHECK(runtime::Free(buffers[device]));
    CHECK(infinicclCommDestroy(comms[device]));
  }
  return 0;
}
