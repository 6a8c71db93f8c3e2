#include "ccl/checks.h"

#include <cstdint>

#include "infini/rt/runtime.h"
#include "runtime/environment.h"
#include "runtime/fail.h"

namespace infini::ccl {
namespace {

static_assert(infinicclFloat64 == static_cast<int>(rt::DataType::kFloat64));
static_assert(infinicclAvg == static_cast<int>(Reduction::kAvg));

template <typename Enum>
Enum CheckedEnum(const char* name, int value, int count) {
  if (value < 0 || value >= count) {
    FailValue(name, " must be from 0 to ", count - 1, ", but is ", value);
  }
  return static_cast<Enum>(value);
}

std::uintptr_t CheckedAddress(const char* name, const void* buffer, rt::DataType dtype) {
  const auto address = reinterpret_cast<std::uintptr_t>(buffer);
  const std::size_t alignment = rt::ElementSize(dtype);
  if (buffer == nullptr) FailValue(name, " must not be null");
  if (address % alignment != 0) {
    FailValue(name, " must be aligned to the ", alignment, " bytes of ", dtype, ", but is off by ",
              address % alignment);
  }
  return address;
}

}  // namespace

rt::DataType CheckedDataType(infinicclDataType_t datatype) {
  return CheckedEnum<rt::DataType>("datatype", datatype, infinicclNumTypes);
}

Reduction CheckedReduction(infinicclRedOp_t op) {
  return CheckedEnum<Reduction>("op", op, infinicclNumOps);
}

void CheckCall(const Call& call, int rank, int ranks) {
  const Signature& signature = call.signature;
  if (signature.peer < 0 || signature.peer >= ranks) {
    FailValue(signature.IsMessage() ? "peer" : "root", " must be from 0 to ", ranks - 1,
              ", but is ", signature.peer);
  }
  if (signature.count == 0) return;
  const CollectiveTraits& traits = signature.traits();
  const std::size_t unit =
      rt::ElementSize(signature.dtype) * (traits.scatters || traits.gathers ? ranks : 1);
  std::ptrdiff_t bytes = 0;
  if (__builtin_mul_overflow(signature.count, unit, &bytes)) {
    FailValue("count must be at most ", PTRDIFF_MAX / unit, ", but is ", signature.count);
  }

  const std::size_t sent = signature.SendBytes(rank, ranks);
  const std::size_t received = signature.RecvBytes(rank, ranks);
  const std::uintptr_t send = sent > 0 ? CheckedAddress("sendbuff", call.send, signature.dtype) : 0;
  const std::uintptr_t recv =
      received > 0 ? CheckedAddress("recvbuff", call.recv, signature.dtype) : 0;
  const std::size_t own_block = rank * signature.block_bytes();
  const bool apart = send < recv ? recv - send >= sent : send - recv >= received;
  const bool in_place = send == recv || (sent < received && send == recv + own_block) ||
                        (sent > received && recv == send + own_block);
  if (!apart && !in_place) {
    FailValue("sendbuff must be recvbuff", sent != received ? ", this rank's block in place," : "",
              " or apart from it, but starts at byte ", static_cast<std::ptrdiff_t>(send - recv),
              " of it");
  }
}

void CheckRankCount(const char* name, int ranks) {
  if (ranks < 1 || ranks > kMaxRanks) {
    FailValue(name, " must be from 1 to ", kMaxRanks, ", but is ", ranks);
  }
}

std::vector<rt::Device> CheckedDevices(int ndev, const int* devlist) {
  CheckRankCount("ndev", ndev);
  std::vector<rt::Device> devices;
  for (int rank = 0; rank < ndev; ++rank) {
    const int index = devlist == nullptr ? rank : devlist[rank];
    if (index < 0) FailValue("devlist[", rank, "] must be 0 or more, but is ", index);
    devices.emplace_back(rt::runtime_device_type(), index);
  }
  return devices;
}

Options OptionsFromEnvironment() {
  constexpr double kDefaultSeconds = 600;
  constexpr int kMaxSeconds = 1'000'000'000;
  const std::string_view text = EnvironmentText("INFINI_CCL_TIMEOUT");
  const double seconds = text.empty() ? kDefaultSeconds : ParseNumber<double>(text).value_or(0);
  const bool valid = seconds > 0 && seconds <= kMaxSeconds;
  if (!valid) {
    FailValue("INFINI_CCL_TIMEOUT must be a number of seconds above 0 and up to ", kMaxSeconds,
              ", but is '", text, "'");
  }
  return {.timeout = std::chrono::duration<double>(seconds)};
}

}  // namespace infini::ccl
