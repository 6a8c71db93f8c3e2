// Generated and native operators in the ATen slot, from a program that links no PyTorch.
#include <infini/ops/aten.h>

#include <array>
#include <cstdint>
#include <cstdio>

namespace ops = infini::ops;

int main() {
  std::array<float, 4> values = {1, -2, 3, -4};
  std::array<float, 4> results = {};
  const ops::Tensor input(values.data(), {2, 2});
  const ops::Tensor out(results.data(), {2, 2});
  const auto show = [&](const char* name) {
    std::printf("%s: %g %g %g %g\n", name, results[0], results[1], results[2], results[3]);
  };
  const auto show_error = [](const auto& call) {
    try {
      call();
    } catch (const infini::Error& error) {
      std::puts(error.what());
    }
  };
  const auto in_slot = [](std::size_t slot) {
    ops::Config config;
    config.set_implementation_index(slot);
    return config;
  };

  for (const auto slot : ops::Sin::active_implementation_indices(ops::Device::Type::kCpu)) {
    std::printf("slots: %zu\n", slot);
  }
  ops::linalg::Det::Call(input, out[0][0]);
  std::printf("det: %g\n", results[0]);
  ops::Abs::Call(ops::Handle(), in_slot(8), input, out);
  show("abs");
  ops::Tril::Call(ops::Handle(), in_slot(8), input, 0, out);
  show("tril");
  ops::Clamp::Call(ops::Handle(), in_slot(8), input, -1, 2.5, out);
  show("clamp");
  const auto plan = ops::Pow::Make(input, 2, out);
  (*plan)(input, 2, out);
  show("pow");
  std::array<std::int64_t, 2> columns = {1, 0};
  ops::Index::Call(input, {std::nullopt, ops::Tensor(columns.data(), {2}, ops::DataType::kInt64)},
                   out);
  show("index");

  show_error([&] { ops::Sin::Call(input, ops::Tensor(results.data(), {4})); });
  show_error([&] { ops::Sin::Call(ops::Handle(), in_slot(0), input, out); });
  show("untouched");
}
