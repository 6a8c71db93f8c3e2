#include "backends/cpu/kernels/registration.h"
#include "backends/cpu/kernels/runs.h"
#include "backends/cpu/kernels/simd_math.h"

namespace infini::cpu {
namespace {

// `out = kActivation(gate) * up`.
template <Vec (*kActivation)(Vec)>
void Gate(const Tensor& gate, const Tensor& up, const Tensor& out) {
  rt::VisitFloat(out.dtype(), [&]<typename T>(T) {
    ForEachRun(out, {&gate, &up}, [](const Run& run) {
      const auto* x = static_cast<const T*>(run.in[0]);
      const auto* y = static_cast<const T*>(run.in[1]);
      auto* z = static_cast<T*>(run.out);
      ForEachVector(run.count, [=](Index i, auto lanes) {
        lanes.Store(z + i, kActivation(lanes.Load(x + i)) * lanes.Load(y + i));
      });
    });
  });
}

template <Vec (*kActivation)(Vec)>
void GateHalves(const Tensor& input, const Tensor& out) {
  const Index half = Extent(out, -1);
  Gate<kActivation>(rt::Narrow(input, -1, 0, half), rt::Narrow(input, -1, half, half), out);
}

void SiluAndMul(const ops::SiluAndMulArgs& args, rt::Launch& /*launch*/) {
  GateHalves<Silu>(args.input, args.out);
}

const Registration<SiluAndMul> kSiluAndMul;

}  // namespace
}  // namespace infini::cpu
