#include <infini/ops.h>

#include <array>
#include <cstdio>

int main() {
  std::array values = {1.0F, 2.0F};
  const infini::ops::Tensor x(values.data(), {values.size()});
  infini::ops::Add::Call(x, x, x);
  std::printf("%g %g\n", values[0], values[1]);
}
