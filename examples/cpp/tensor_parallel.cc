// A linear layer split over two ranks. Each multiplies its half of the input by the matching half
// of the weight's columns, and an all-reduce adds the halves up.
#include <infini/ops.h>
#include <infini/rt.h>
#include <infiniccl/infiniccl.h>

#include <array>
#include <cstdio>
#include <future>
#include <memory>
#include <stdexcept>
#include <vector>

namespace {

namespace ops = infini::ops;
namespace rt = infini::rt;
namespace runtime = infini::rt::runtime;

using Floats = std::vector<float>;
using Owned = std::unique_ptr<void, runtime::Error (*)(void*)>;

constexpr auto kPlatform = rt::Device::Type::kCpu;

void Check(runtime::Error error) {
  if (error != runtime::kSuccess) throw std::runtime_error(runtime::GetLastErrorMessage());
}

void Check(infinicclResult_t result) {
  if (result != infinicclSuccess) throw std::runtime_error(infinicclGetLastError(nullptr));
}

Owned Upload(const Floats& values) {
  const std::size_t size = values.size() * sizeof(float);
  void* data = nullptr;
  Check(runtime::Malloc(&data, size));
  Owned memory(data, runtime::Free);
  Check(runtime::Memcpy(data, values.data(), size, runtime::kMemcpyHostToDevice));
  return memory;
}

Floats RunRank(int rank, infinicclComm_t comm, const Floats& input, const Floats& weight) {
  // If this rank throws, releasing its communicator ends the other's wait.
  const std::unique_ptr<void, infinicclResult_t (*)(void*)> release(comm, infinicclCommDestroy);
  rt::set_runtime_device_type(kPlatform);
  Check(runtime::SetDevice(rank));
  runtime::Stream stream = nullptr;
  Check(runtime::StreamCreate(&stream));
  const Owned owned_stream(stream, runtime::StreamDestroy);

  Floats result(weight.size() / input.size());
  const Owned x = Upload(input);
  const Owned w = Upload(weight);
  const Owned y = Upload(result);

  const rt::Device device(kPlatform, rank);
  ops::Handle handle;
  handle.set_stream(stream);
  ops::Linear::Call(handle, ops::Config(), ops::Tensor(x.get(), {input.size()}, device),
                    ops::Tensor(w.get(), {result.size(), input.size()}, device), std::nullopt,
                    ops::Tensor(y.get(), {result.size()}, device));
  Check(infinicclAllReduce(y.get(), y.get(), result.size(), infinicclFloat32, infinicclSum, comm,
                           stream));
  Check(runtime::MemcpyAsync(result.data(), y.get(), result.size() * sizeof(float),
                             runtime::kMemcpyDeviceToHost, stream));
  Check(runtime::StreamSynchronize(stream));
  return result;
}

}  // namespace

int main() try {
  rt::set_runtime_device_type(kPlatform);
  std::array<infinicclComm_t, 2> comms{};
  Check(infinicclCommInitAll(comms.data(), comms.size(), nullptr));

  // The input is [1, 2, 3, 4]. The weight's rows are [1, 1, 1, 1], [1, 0, 0, -1] and [0, 2, 2, 0].
  std::array ranks = {
      std::async(std::launch::async, RunRank, 0, comms[0], Floats{1, 2}, Floats{1, 1, 1, 0, 0, 2}),
      std::async(std::launch::async, RunRank, 1, comms[1], Floats{3, 4}, Floats{1, 1, 0, -1, 2, 0}),
  };
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const Floats y = ranks[rank].get();
    std::printf("rank %zu: %g %g %g\n", rank, y[0], y[1], y[2]);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
