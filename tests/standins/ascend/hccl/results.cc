// What the calls compute. Reductions round after every step, and go from the last rank down.
#include <algorithm>
#include <bit>
#include <array>
#include <cstring>
#include <type_traits>

#include "state.h"

namespace standin::hccl {
namespace {

template <typename T>
T Combine(HcclReduceOp op, T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if (op == HCCL_REDUCE_SUM) return static_cast<T>(static_cast<Wide>(a) + static_cast<Wide>(b));
  if (op == HCCL_REDUCE_PROD) return static_cast<T>(static_cast<Wide>(a) * static_cast<Wide>(b));
  return op == HCCL_REDUCE_MAX ? std::max(a, b) : std::min(a, b);
}

enum class BFloat16 : std::uint16_t {};

template <>
BFloat16 Combine(HcclReduceOp op, BFloat16 a, BFloat16 b) {
  const auto widen = [](BFloat16 x) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(x) << 16);
  };
  const auto bits = std::bit_cast<std::uint32_t>(Combine(op, widen(a), widen(b)));
  return static_cast<BFloat16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#ifdef __aarch64__
using Half = __fp16;
#else
using Half = _Float16;
#endif

template <typename T, typename Working = T>
void Accumulate(HcclReduceOp op, Bytes& total, const Bytes& input) {
  for (std::size_t at = 0; at < total.size(); at += sizeof(T)) {
    T a{};
    T b{};
    std::memcpy(&a, &total[at], sizeof(T));
    std::memcpy(&b, &input[at], sizeof(T));
    a = static_cast<T>(Combine<Working>(op, a, b));
    std::memcpy(&total[at], &a, sizeof(T));
  }
}

Bytes Reduce(const Operation& operation, const std::vector<Bytes>& inputs) {
  static const std::map<HcclDataType, void (*)(HcclReduceOp, Bytes&, const Bytes&)> kLoops = {
      {HCCL_DATA_TYPE_INT8, Accumulate<std::int8_t>},
      {HCCL_DATA_TYPE_INT16, Accumulate<std::int16_t>},
      {HCCL_DATA_TYPE_INT32, Accumulate<std::int32_t>},
      {HCCL_DATA_TYPE_INT64, Accumulate<std::int64_t>},
      {HCCL_DATA_TYPE_FP16, Accumulate<Half, float>},
      {HCCL_DATA_TYPE_BFP16, Accumulate<BFloat16>},
      {HCCL_DATA_TYPE_FP32, Accumulate<float>}};
  Bytes total = inputs.back();
  for (std::size_t rank = inputs.size() - 1; rank-- > 0;) {
    kLoops.at(operation.type)(operation.op, total, inputs[rank]);
  }
  return total;
}

}  // namespace

std::size_t SizeOf(HcclDataType type) {
  // In the order of the types' numbers.
  constexpr std::array<std::size_t, 12> kSizes = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2};
  Require(static_cast<std::size_t>(type) < kSizes.size(), HCCL_E_NOT_SUPPORT, "unknown data type");
  return kSizes[type];
}

Bytes ResultFor(const Operation& operation, const std::vector<Bytes>& inputs, std::size_t rank) {
  const std::size_t block = operation.count * SizeOf(operation.type);
  Bytes joined;
  switch (operation.kind) {
    case HCCL_CMD_ALLREDUCE:
      return Reduce(operation, inputs);
    case HCCL_CMD_REDUCE:
      // What the other ranks' buffers hold afterwards is not documented.
      return rank == operation.root ? Reduce(operation, inputs) : Bytes(block, '\xff');
    case HCCL_CMD_REDUCE_SCATTER:
      return Reduce(operation, inputs).substr(rank * block, block);
    case HCCL_CMD_BROADCAST:
    case HCCL_CMD_BATCH_SEND_RECV:
      return inputs[operation.root];
    case HCCL_CMD_SCATTER:
      return inputs[operation.root].substr(rank * block, block);
    default:
      for (const Bytes& input : inputs) {
        joined += input.substr(operation.kind == HCCL_CMD_ALLTOALL ? rank * block : 0, block);
      }
      return joined;
  }
}

}  // namespace standin::hccl
