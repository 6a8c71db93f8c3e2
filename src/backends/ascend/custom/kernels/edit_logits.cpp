// The steps of `sample` that come before the temperature: bias, penalties and mask.
#include "arrays.h"
#include "kernel_operator.h"
#include "sample_records.h"

namespace infini::ascend::device {

// To the tile of logits that begins at token `start`.
__aicore__ inline void ApplyEdits(GM_ADDR edits, int64_t first, int64_t end, int64_t start,
                                  int32_t count, const Floats& logits) {
  for (int64_t after = end; first < after;) {
    const int64_t middle = (first + after) / 2;
    if (ValueAt<int32_t>(edits, middle * kEditWords + kEditToken) < start) {
      first = middle + 1;
    } else {
      after = middle;
    }
  }
  AwaitAll();
  for (int64_t edit = first * kEditWords; edit < end * kEditWords; edit += kEditWords) {
    const int64_t place = ValueAt<int32_t>(edits, edit + kEditToken) - start;
    if (place >= count) break;
    const float biased = logits.GetValue(place) + ValueAt<float>(edits, edit + kEditBias);
    const auto repetition = ValueAt<float>(edits, edit + kEditRepetition);
    const float repeated = biased < 0 ? biased * repetition : biased / repetition;
    logits.SetValue(place, repeated - ValueAt<float>(edits, edit + kEditPenalty));
  }
  AwaitAll();
}

// By a sum, so that a banned NaN or +inf still fails its row.
__aicore__ inline void ApplyMask(Workbench& bench, GM_ADDR mask, int64_t first_byte, int32_t count,
                                 float lowest, const Floats& logits) {
  const Floats terms = bench.Tile(1);
  FetchTile<uint8_t>(bench.inputs, mask, first_byte, (count + 7) / 8);
  AscendC::Duplicate(terms, 0.0F, count);
  AwaitVectors();
  AscendC::LocalTensor<uint8_t> bits = bench.inputs.DeQue<uint8_t>();
  AscendC::Select(terms, bits, terms, lowest, AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
  AwaitVectors();
  bench.inputs.FreeTensor(bits);
  AscendC::Add(logits, logits, terms, count);
  AwaitVectors();
}

}  // namespace infini::ascend::device

// The logits are dense f32. `mask` may be null.
extern "C" __global__ __aicore__ void infini_edit_logits(GM_ADDR logits, GM_ADDR records,
                                                         GM_ADDR edits, GM_ADDR mask, GM_ADDR out,
                                                         int64_t rows, int64_t length) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);
  using namespace infini::ascend;          // NOLINT(google-build-using-namespace)
  using namespace infini::ascend::device;  // NOLINT(google-build-using-namespace)
  Workbench bench(2);
  const Floats values = bench.Tile(0);
  const int64_t tiles = PartsOf(length, kTile);
  const Share share(rows * tiles);
  for (int64_t item = share.begin; item < share.end; ++item) {
    const int64_t row = item / tiles;
    const int64_t start = item % tiles * kTile;
    const int64_t record = row * kRowWords;
    const int32_t count = TileAt(start, length);
    FetchTile<float>(bench.inputs, logits, row * length + start, count);
    TakeTile<float>(bench.inputs, values, count);
    ApplyEdits(edits, ValueAt<int32_t>(records, record + kRowFirstEdit),
               ValueAt<int32_t>(records, record + kRowEndEdit), start, count, values);
    if (mask != nullptr) {
      ApplyMask(bench, mask, row * PartsOf(length, 32) * 4 + start / 8, count,
                ValueAt<float>(records, record + kRowLowest), values);
    }
    StoreTile<float>(bench.outputs, values, out, row * length + start, count);
  }
}
