// Rows of 4-bit or 8-bit codes with a scale for each 32, as floats for the cube units.
#include "arrays.h"
#include "kernel_operator.h"

namespace infini::ascend::device {

constexpr int32_t kGroup = 32;
constexpr int32_t kFloatsInBlock = 8;

// `scales` has a block for each group, which is `width` of the codes.
__aicore__ inline void Dequantize(const Floats& codes, float zero, const Floats& scales,
                                  int32_t groups, int32_t width) {
  AscendC::Adds(codes, codes, -zero, groups * width);
  AwaitVectors();
  const auto blocks = static_cast<uint8_t>(width / kFloatsInBlock);
  AscendC::Mul(codes, codes, scales, static_cast<uint64_t>(width), static_cast<uint8_t>(groups),
               AscendC::BinaryRepeatParams(1, 1, 0, blocks, blocks, 1));
  AwaitVectors();
}

__aicore__ inline void LoadBytes(Workbench& bench, GM_ADDR data, int64_t offset, int32_t count,
                                 const Floats& to, const Floats& spare) {
  FetchTile<uint8_t>(bench.inputs, data, offset, count);
  AscendC::LocalTensor<uint8_t> bytes = bench.inputs.DeQue<uint8_t>();
  const AscendC::LocalTensor<half> halves = spare.ReinterpretCast<half>();
  AscendC::Cast(halves, bytes, AscendC::RoundMode::CAST_NONE, count);
  AwaitVectors();
  bench.inputs.FreeTensor(bytes);
  Widen(to, halves, count);
}

// Leaves the low halves of `bytes` there.
__aicore__ inline void SplitBytes(const Floats& bytes, const Floats& high, const Floats& spare,
                                  int32_t count) {
  AscendC::Muls(spare, bytes, 1.0F / 16, count);
  AwaitVectors();
  AscendC::Cast(high, spare, AscendC::RoundMode::CAST_FLOOR, count);
  AwaitVectors();
  AscendC::Muls(spare, high, -16.0F, count);
  AwaitVectors();
  AscendC::Add(bytes, bytes, spare, count);
  AwaitVectors();
}

}  // namespace infini::ascend::device

// `columns` is a multiple of 32. With 4 bits, a row of `out` has the low halves of all its bytes,
// and then the high ones.
extern "C" __global__ __aicore__ void infini_unpack_weights(
    GM_ADDR packed, GM_ADDR out, int64_t rows, int64_t row_bytes, int64_t columns,
    int64_t scales_start, int32_t bits, float zero, int32_t scale_type, int32_t element_type) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using namespace infini::ascend::device;  // NOLINT(google-build-using-namespace)
  Workbench bench(4);
  const Floats low = bench.Tile(0);
  const Floats high = bench.Tile(1);
  const Floats spare = bench.Tile(2);
  const Floats scales = bench.Tile(3);
  const FloatArray target(out, element_type);
  const int32_t width = kGroup * bits / 8;
  const int64_t tiles = PartsOf(columns, kTile);
  const Share share(rows * tiles);
  for (int64_t item = share.begin; item < share.end; ++item) {
    const int64_t row = item / tiles;
    const int64_t column = item % tiles * kTile;
    const int32_t groups = TileAt(column, columns) / kGroup;
    const int64_t first_byte = column / kGroup * width;
    const Runs runs{groups * width};
    FloatArray(packed + row * row_bytes + scales_start, scale_type)
        .Load(bench.inputs, column / kGroup, Runs{groups}, spare);
    AscendC::Brcb(scales, spare, static_cast<uint8_t>(PartsOf(groups, kFloatsInBlock)),
                  AscendC::BrcbRepeatParams(1, kFloatsInBlock));
    AwaitVectors();
    LoadBytes(bench, packed, row * row_bytes + first_byte, runs.length, low, spare);
    if (bits == 4) {
      SplitBytes(low, high, spare, runs.length);
      Dequantize(high, zero, scales, groups, width);
      target.Store(bench.outputs, row * columns + columns / 2 + first_byte, runs, high);
    }
    Dequantize(low, zero, scales, groups, width);
    target.Store(bench.outputs, row * columns + first_byte, runs, low);
  }
}
