#include <infini/ops.h>

#include <array>
#include <iostream>

int main() {
  std::array<float, 2> values = {1, 2};
  const infini::ops::Tensor x(values.data(), {2});
  infini::ops::Config config;
  config.set_implementation_index(8);
  infini::ops::Add::Call({}, config, x, x, x);
  std::cout << values[0] << ' ' << values[1];
}
