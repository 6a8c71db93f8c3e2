// What the calls compute. Reductions round after every step, and go from the last rank down.
#include <algorithm>
#include <type_traits>

#include "standin/collectives.h"

namespace standin::ccl {
namespace {

template <typename Number>
Number Combine(Op op, Number a, Number b) {
  using Wrapping = std::conditional_t<std::is_integral_v<Number>, std::uint64_t, Number>;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);
  if (op <= Op::kProd) return static_cast<Number>(op == Op::kSum ? x + y : x * y);
  return op == Op::kMax ? std::max(a, b) : std::min(a, b);
}

std::string Reduce(const Operation& operation, const std::vector<std::string>& inputs) {
  std::string total = inputs.back();
  const Shape shape = {static_cast<int64_t>(total.size()) / SizeOf(operation.type)};
  const auto array = [&](const std::string& bytes) {
    return Array::Dense(operation.type, shape, const_cast<char*>(bytes.data()));
  };
  WithNumber(operation.type, [&]<typename Number>(Number) {
    for (std::size_t rank = inputs.size() - 1; rank-- > 0;) {
      std::vector<Number> values = Read<Number>(array(total));
      const std::vector<Number> others = Read<Number>(array(inputs[rank]));
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = Combine(operation.op, values[i], others[i]);
      }
      Write(values, array(total));
    }
  });
  return total;
}

}  // namespace

std::string ResultFor(const Operation& operation, const std::vector<std::string>& inputs,
                      std::size_t rank) {
  const std::size_t block = operation.block();
  std::string joined;
  switch (operation.kind) {
    case Kind::kAllReduce:
      return Reduce(operation, inputs);
    case Kind::kReduce:
      // Where the other ranks need a buffer too, what it holds afterwards is not documented.
      return rank == operation.root ? Reduce(operation, inputs) : std::string(block, '\xff');
    case Kind::kReduceScatter:
      return Reduce(operation, inputs).substr(rank * block, block);
    case Kind::kBroadcast:
    case Kind::kMessage:
      return inputs[operation.root];
    case Kind::kScatter:
      return inputs[operation.root].substr(rank * block, block);
    default:
      for (const std::string& input : inputs) {
        joined += input.substr(operation.scatters() ? rank * block : 0, block);
      }
      return joined;
  }
}

}  // namespace standin::ccl
