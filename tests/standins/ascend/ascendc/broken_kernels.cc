// Runs kernels that each break one rule, and prints "<name>: <the stand-in's answer>".
#include <array>
#include <cstdio>
#include <exception>

#include "kernel_operator.h"

namespace {

using AscendC::RoundMode;
using AscendC::TPosition;

constexpr AscendC::DataCopyExtParams kThreeFloats{1, 3 * sizeof(float), 0, 0, 0};

struct Parts {
  Parts() {
    pipe.InitBuffer(in, 2, 64);
    pipe.InitBuffer(out, 1, 64);
    pipe.InitBuffer(scratch, 256);
    floats = scratch.Get<float>();
    halves = floats[32].ReinterpretCast<bfloat16_t>();
    global.SetGlobalBuffer(memory.data(), memory.size());
  }

  AscendC::LocalTensor<float> Load() {
    const auto tile = in.AllocTensor<float>();
    DataCopyPad(tile, global, kThreeFloats, {});
    return tile;
  }

  float SumOfLoaded(int count) {
    in.EnQue(Load());
    auto tile = in.DeQue<float>();
    ReduceSum(floats, tile, floats[8], count);
    in.FreeTensor(tile);
    AscendC::SetFlag<AscendC::HardEvent::V_S>(0);
    AscendC::WaitFlag<AscendC::HardEvent::V_S>(0);
    return floats.GetValue(0);
  }

  std::array<float, 3> memory{1, 2, 3};
  AscendC::TPipe pipe;
  AscendC::TQue<TPosition::VECIN, 1> in;
  AscendC::TQue<TPosition::VECOUT, 1> out;
  AscendC::TBuf<TPosition::VECCALC> scratch;
  AscendC::LocalTensor<float> floats;
  AscendC::LocalTensor<bfloat16_t> halves;
  AscendC::GlobalTensor<float> global;
};

struct Case : ascendc_model::Kernel {
  void Run() const override {
    Parts parts;
    body(parts);
  }

  void (*body)(Parts&) = nullptr;
};

void Try(const char* name, void (*body)(Parts&)) {
  Case kernel;
  kernel.body = body;
  std::printf("%s: ", name);
  try {
    RunBlocks(kernel, 1, [](void* address, std::size_t) { return address; });
  } catch (const std::exception& error) {
    std::printf("%s", error.what());
  }
  std::printf("\n");
}

void BreakQueues() {
  Try("capacity", [](Parts& p) { p.pipe.InitBuffer(p.scratch, 196608); });
  Try("buffers", [](Parts& p) { p.pipe.InitBuffer(p.out, 61, 32); });
  Try("position", [](Parts& p) { p.pipe.InitBuffer(p.out, 8, 32); });
  Try("exhausted", [](Parts& p) {
    for (int i = 0; i < 3; ++i) p.Load();
  });
  Try("depth", [](Parts& p) {
    for (int i = 0; i < 2; ++i) p.in.EnQue(p.Load());
  });
  Try("empty", [](Parts& p) { p.in.DeQue<float>(); });
  Try("leak", [](Parts& p) { p.Load(); });
  Try("unqueued load", [](Parts& p) { Sqrt(p.floats, p.Load(), 3); });
  Try("unqueued store",
      [](Parts& p) { DataCopyPad(p.global, p.out.AllocTensor<float>(), kThreeFloats); });
  Try("freed", [](Parts& p) {
    auto tile = p.out.AllocTensor<float>();
    p.out.FreeTensor(tile);
    Sqrt(tile, p.floats, 1);
  });
  Try("global bounds",
      [](Parts& p) { DataCopyPad(p.in.AllocTensor<float>(), p.global, {1, 16, 0, 0, 0}, {}); });
  Try("block count",
      [](Parts& p) { DataCopyPad(p.in.AllocTensor<float>(), p.global, {4096, 4, 0, 0, 0}, {}); });
}

void BreakVectorUnit() {
  Try("alignment", [](Parts& p) { Sqrt(p.floats[1], p.floats[8], 1); });
  Try("local bounds", [](Parts& p) { Sqrt(p.floats, p.floats, 65); });
  Try("bf16", [](Parts& p) { Add(p.halves, p.halves, p.halves, 1); });
  Try("narrowing", [](Parts& p) { Cast(p.halves, p.floats, RoundMode::CAST_NONE, 1); });
  Try("widening", [](Parts& p) { Cast(p.floats, p.halves, RoundMode::CAST_RINT, 1); });
  Try("barrier", [](Parts& p) {
    for (int i = 0; i < 2; ++i) Sqrt(p.floats, p.floats, 1);
  });
  Try("scalar", [](Parts& p) {
    Sqrt(p.floats, p.floats, 1);
    p.floats.GetValue(0);
  });
  Try("sum", [](Parts& p) { std::printf("%g", p.SumOfLoaded(3)); });
  Try("filler", [](Parts& p) { std::printf("%g", p.SumOfLoaded(4)); });
}

}  // namespace

int main() {
  BreakQueues();
  BreakVectorUnit();
}
