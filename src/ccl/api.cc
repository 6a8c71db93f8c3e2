// The C entry points. Every collective fills in a `Call` and takes the one path through `Submit`.
#include <algorithm>
#include <array>
#include <new>
#include <utility>

#include "ccl/checks.h"
#include "ccl/handles.h"
#include "infiniccl/infiniccl.h"
#include "runtime/fail.h"
#include "runtime/registry.h"

namespace infini::ccl {
namespace {

infinicclResult_t ResultOf(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kInvalidType:
    case Error::Kind::kInvalidValue:
      return infinicclInvalidArgument;
    case Error::Kind::kNotSupported:
      return infinicclNotSupported;
    case Error::Kind::kOutOfMemory:
      return infinicclSystemError;
    case Error::Kind::kRuntime:
      break;
  }
  return infinicclUnhandledError;
}

// Turns the exception being handled into a code and a message.
infinicclResult_t Report(const char* function, infinicclComm_t comm) noexcept {
  const auto report = [&](infinicclResult_t result, const char* reason) noexcept {
    try {
      SetLastError(comm, Concat(function, ": ", reason));
    } catch (const std::bad_alloc&) {
      return infinicclSystemError;
    }
    return result;
  };
  try {
    throw;
  } catch (const CommError& error) {
    return report(error.result(), error.what());
  } catch (const Error& error) {
    return report(ResultOf(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report(infinicclSystemError, "out of memory");
  } catch (const std::exception& error) {
    return report(infinicclInternalError, error.what());
  } catch (...) {
    return report(infinicclInternalError, "unknown exception");
  }
}

template <typename Body>
infinicclResult_t Guard(const char* function, infinicclComm_t comm, const Body& body) noexcept {
  try {
    body();
    return infinicclSuccess;
  } catch (...) {
    return Report(function, comm);
  }
}

// Holds a communicator for one call.
class Claim {
 public:
  explicit Claim(Communicator& communicator) : in_call_(communicator.in_call) {
    if (in_call_.exchange(true, std::memory_order_acquire)) {
      throw CommError(infinicclInvalidUsage,
                      Concat("rank ", communicator.rank, " is in a call on another thread"));
    }
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { in_call_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& in_call_;
};

Transport& ChooseTransport(std::span<const rt::Device> devices) {
  const rt::Device::Type platform = devices.front().type();
  std::string reasons;
  for (Transport* transport : rt::PlatformBackend(platform).transports) {
    const char* reason = transport->Declines(devices);
    if (reason == nullptr) return *transport;
    reasons += Concat("; ", reason);
  }
  Fail(Error::Kind::kNotSupported, "no transport connects these ", platform, " devices", reasons);
}

void InitAll(infinicclComm_t* comm, int ndev, const int* devlist) {
  if (comm == nullptr) FailValue("comm must not be null");
  const std::vector<rt::Device> devices = CheckedDevices(ndev, devlist);
  auto endpoints = ChooseTransport(devices).ConnectAll(devices, OptionsFromEnvironment());
  std::vector<infinicclComm_t> handles;
  handles.reserve(ndev);
  try {
    for (int rank = 0; rank < ndev; ++rank) {
      std::shared_ptr<Communicator> communicator(
          new Communicator{rank, ndev, devices[rank], std::move(endpoints[rank])});
      handles.push_back(Register(std::move(communicator)));
    }
  } catch (...) {
    for (infinicclComm_t handle : handles) Unregister(handle);
    throw;
  }
  std::ranges::copy(handles, comm);
}

void Submit(infinicclComm_t comm, const Call& call) {
  const std::shared_ptr<Communicator> communicator = Find(comm);
  CheckBuffers(call, communicator->rank, communicator->ranks);
  const Claim claim(*communicator);
  const rt::Device device = communicator->device;
  const rt::DeviceGuard guard(rt::PlatformRuntime(device.type()), device.index());
  communicator->endpoint->Run(call);
}

}  // namespace
}  // namespace infini::ccl

namespace ccl = infini::ccl;

const char* infinicclGetErrorString(infinicclResult_t result) {
  constexpr std::array<const char*, infinicclNumResults> kTexts = {
      "no error",         "unhandled device error", "system error", "internal error",
      "invalid argument", "invalid usage",          "remote error", "in progress",
      "not supported"};
  const auto index = static_cast<std::size_t>(result);
  return index < kTexts.size() ? kTexts[index] : "unknown result code";
}

const char* infinicclGetLastError(infinicclComm_t comm) {
  thread_local std::string text;
  try {
    text = ccl::LastError(comm);
  } catch (const std::bad_alloc&) {
    return "out of memory";
  }
  return text.c_str();
}

infinicclResult_t infinicclCommInitAll(infinicclComm_t* comm, int ndev, const int* devlist) {
  return ccl::Guard(__func__, nullptr, [&] { ccl::InitAll(comm, ndev, devlist); });
}

infinicclResult_t infinicclCommDestroy(infinicclComm_t comm) {
  return ccl::Guard(__func__, comm, [&] {
    const auto communicator = ccl::Find(comm);
    const ccl::Claim claim(*communicator);
    ccl::Unregister(comm);
  });
}

infinicclResult_t infinicclCommAbort(infinicclComm_t comm) {
  return ccl::Guard(__func__, comm, [&] { ccl::Unregister(comm)->endpoint->Abort(); });
}

infinicclResult_t infinicclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                                     infinicclDataType_t datatype, infinicclRedOp_t op,
                                     infinicclComm_t comm, void* stream) {
  return ccl::Guard(__func__, comm, [&] {
    const ccl::Signature signature = {.collective = ccl::Collective::kAllReduce,
                                      .dtype = ccl::CheckedDataType(datatype),
                                      .reduction = ccl::CheckedReduction(op),
                                      .count = count};
    ccl::Submit(comm, {signature, sendbuff, recvbuff, stream});
  });
}

infinicclResult_t infinicclAllGather(const void* sendbuff, void* recvbuff, size_t count,
                                     infinicclDataType_t datatype, infinicclComm_t comm,
                                     void* stream) {
  return ccl::Guard(__func__, comm, [&] {
    const ccl::Signature signature = {.collective = ccl::Collective::kAllGather,
                                      .dtype = ccl::CheckedDataType(datatype),
                                      .count = count};
    ccl::Submit(comm, {signature, sendbuff, recvbuff, stream});
  });
}
