// Attention, and what feeds its caches.
#include <algorithm>

#include "array.h"

namespace infini::test {
namespace {

constexpr Index kHeads = 6;
constexpr Index kKeyHeads = 2;
constexpr Index kGroup = kHeads / kKeyHeads;
constexpr double kError = 1e-5;

// One query's result. `place(j)` is key `j`'s row, and `adjust(j, score)` its final score.
Values Attend(const double* query, const Values& keys, const Values& values, Index size,
              Index count, const std::function<Index(Index)>& place,
              const std::function<double(Index, double)>& adjust) {
  const Values weights = SoftmaxOf(Tabulate(count, [&](Index j) {
    return adjust(j, Dot(query, &keys[place(j) * size], size) / std::sqrt(size));
  }));
  Values result(size);
  for (Index j = 0; j < count; ++j) {
    const double* value = &values[place(j) * size];
    double* sums = result.data();
    const double weight = weights[j];
    for (Index i = 0; i < size; ++i) sums[i] += weight * value[i];
  }
  return result;
}

struct Scoring {
  Index size;
  bool causal;
  Index left;
  double softcap;
  double slope;

  double Adjust(Index position, Index j, double score) const {
    if ((causal && j > position) || (left >= 0 && j < position - left)) return -INFINITY;
    if (softcap > 0) score = softcap * std::tanh(score / softcap);
    return score - slope * std::abs(position - j);
  }
};

// Single queries go to the kernel that splits keys, and many to the tiled one.
void CheckPaged(Variant& make, const Scoring& scoring, const Values& queries, const Values& keys) {
  constexpr Index kBlock = 7;
  const Index batch = std::ssize(queries) - 1;
  const auto total = static_cast<Index>(queries.back());
  const Index blocks = static_cast<Index>(keys[1]) / kBlock + 1;
  const Array q = make.Random({total, kHeads, scoring.size}, 2);
  const Array k = make.Random({blocks, kBlock, kKeyHeads, scoring.size});
  const Array v = make.Random({blocks, kBlock, kKeyHeads, scoring.size});
  const auto block_of = [=](Index b, Index i) { return (blocks - 1 - i + b) % blocks; };
  const Array table = make.Of({batch, blocks}, Tabulate(batch, blocks, block_of), DataType::kInt32);
  const Array slopes = make.Of({kHeads}, Values(kHeads, scoring.slope), DataType::kFloat32);
  const Array out = make.Empty({total, kHeads, scoring.size});
  ops::FlashAttnVarlenFunc::Call(q, k, v, make.Indices(queries), make.Indices(keys),
                                 scoring.slope > 0 ? std::optional(slopes.view()) : kNone, table,
                                 total, blocks * kBlock, 0, kNone, scoring.causal,
                                 {scoring.left, -1}, scoring.softcap, false, false, out);
  const Values qs = q.Read();
  const Values ks = k.Read();
  const Values vs = v.Read();
  Values expected;
  for (Index row = 0; row < total * kHeads; ++row) {
    const Index token = row / kHeads;
    const Index b = std::upper_bound(queries.begin(), queries.end(), token) - queries.begin() - 1;
    const auto count = static_cast<Index>(keys[b + 1] - keys[b]);
    const Index position = token - static_cast<Index>(queries[b + 1]) + count;
    const auto place = [&](Index j) {
      return (block_of(b, j / kBlock) * kBlock + j % kBlock) * kKeyHeads + row % kHeads / kGroup;
    };
    Append(expected, Attend(&qs[row * scoring.size], ks, vs, scoring.size, count, place,
                            [&](Index j, double s) { return scoring.Adjust(position, j, s); }));
  }
  EXPECT_TRUE(out.Holds(expected, kError));
}

TEST(Attention, PagedSequencesOfMixedLengths) {
  ForEachVariant([](Variant& make) {
    CheckPaged(make, {19, true, -1, 0, 0}, {0, 1, 68, 68, 71, 72}, {0, 531, 601, 605, 607, 607});
    CheckPaged(make, {64, false, 20, 1.5, 0.125}, {0, 2, 13}, {0, 150, 221});
    CheckPaged(make, {133, false, -1, 0, 0}, {0, 1, 8}, {0, 35, 44});
  });
}

TEST(Attention, AppendsToTheCacheFirst) {
  ForEachVariant([](Variant& make) {
    constexpr Index kSize = 24;
    constexpr Index kLength = 140;
    constexpr Index kToken = kKeyHeads * kSize;
    const Values lengths = {kLength - 1, 0};
    const Array q = make.Random({2, 1, kHeads, kSize});
    const Array caches[] = {make.Random({2, kLength, kKeyHeads, kSize}),
                            make.Random({2, kLength, kKeyHeads, kSize})};
    const Array added = make.Random({2, 1, kKeyHeads, kSize});
    Values stored[] = {caches[0].Read(), caches[1].Read()};
    const Array out = make.Empty({2, 1, kHeads, kSize});
    const Array ends = make.Indices(lengths);
    ops::FlashAttnWithKvcache::Call(q, caches[0], caches[1], added, added, kNone, kNone,
                                    std::optional(ends.view()), kNone, kNone, kNone, kNone, kNone,
                                    true, {-1, -1}, 0, true, 0, false, out);
    for (const Index i : {0, 1}) {
      // The first sequence's last place is next to the second's first.
      std::ranges::copy(added.Read(), &stored[i][(kLength - 1) * kToken]);
      EXPECT_TRUE(caches[i].Holds(stored[i]));
    }
    const Values qs = q.Read();
    Values expected;
    for (Index row = 0; row < 2 * kHeads; ++row) {
      const Index b = row / kHeads;
      const auto place = [&](Index j) {
        return (b * kLength + j) * kKeyHeads + row % kHeads / kGroup;
      };
      Append(expected,
             Attend(&qs[row * kSize], stored[0], stored[1], kSize,
                    static_cast<Index>(lengths[b]) + 1, place, [](Index, double s) { return s; }));
    }
    EXPECT_TRUE(out.Holds(expected, kError));
  });
}

void CheckMasked(Variant& make, Index queries, DataType mask_dtype) {
  constexpr Index kSize = 9;
  constexpr Index kKeys = 75;
  const bool adds = mask_dtype != DataType::kBool;
  const Array q = make.Random({kHeads, queries, kSize});
  const Array k = make.Random({kKeyHeads, kKeys, kSize});
  const Array v = make.Random({kKeyHeads, kKeys, kSize});
  // Query 1 is left no key by the bool mask.
  const Values bias =
      Tabulate(queries, kKeys, [](Index i, Index j) { return i == 1 ? 0 : (i + j) % 3; });
  const Array out = make.Empty({kHeads, queries, kSize});
  ops::ScaledDotProductAttention::Call(q, k, v, make.Of({queries, kKeys}, bias, mask_dtype), 0,
                                       false, kNone, true, out);
  const Values qs = q.Read();
  const Values ks = k.Read();
  const Values vs = v.Read();
  Values expected;
  for (Index row = 0; row < kHeads * queries; ++row) {
    const auto place = [&](Index j) { return row / queries / kGroup * kKeys + j; };
    const auto adjust = [&](Index j, double score) {
      const double entry = bias[row % queries * kKeys + j];
      if (adds) return score + entry;
      return entry != 0 ? score : -INFINITY;
    };
    Append(expected, Attend(&qs[row * kSize], ks, vs, kSize, kKeys, place, adjust));
  }
  EXPECT_TRUE(out.Holds(expected, kError));
}

TEST(Attention, Masks) {
  ForEachVariant([](Variant& make) {
    for (const Index queries : {1, 11}) {
      CheckMasked(make, queries, DataType::kBool);
      CheckMasked(make, queries, make.dtype());
    }
  });
}

TEST(Rotary, TurnsPartOfEachHead) {
  ForEachVariant([](Variant& make) {
    constexpr Index kSize = 45;
    constexpr Index kPairs = 19;
    constexpr Index kOffset = 3;
    const Values positions = {4, 0, 2};
    const Array table = make.Random({5, 2 * kPairs});
    const Values angles = table.Read();
    for (const bool neox : {false, true}) {
      const Array query = make.Random({3, kHeads, kSize});
      Values expected = query.Read();
      ops::RotaryEmbedding::Call(make.Indices(positions), query, kNone, table, kSize, neox,
                                 kOffset);
      for (Index head = 0; head < 3 * kHeads; ++head) {
        const double* cosines = &angles[static_cast<Index>(positions[head / kHeads]) * 2 * kPairs];
        for (Index i = 0; i < kPairs; ++i) {
          double& x = expected[head * kSize + kOffset + (neox ? i : 2 * i)];
          double& y = (&x)[neox ? kPairs : 1];
          const double turned = x * cosines[i] - y * cosines[kPairs + i];
          y = y * cosines[i] + x * cosines[kPairs + i];
          x = turned;
        }
      }
      EXPECT_TRUE(query.Holds(expected, 1e-6));
    }
  });
}

// Tokens 0 and 2 go to the last and first of 6 slots; token 1 is skipped.
void CheckCacheWrites(Variant& make, const std::string& format, const Values& inputs,
                      const Values& stored) {
  constexpr Index kSize = 21;
  const auto cycle = [](const Values& from, Index token, Index i) {
    return from[(token + i) % from.size()];
  };
  const auto at_slot = [&](Index slot, Index i) {
    return slot == 5 ? cycle(stored, 0, i) : slot == 0 ? cycle(stored, 2, i) : 0;
  };
  const Array key = make.Of(
      {3, 1, kSize}, Tabulate(3, kSize, [&](Index t, Index i) { return cycle(inputs, t, i); }));
  const Array slots = make.Indices({5, -1, 0});
  const Array scale = make.Of({1}, {2}, DataType::kFloat32);
  const auto cache = [&](const Shape& shape) {
    return make.Of(shape, Values(6 * kSize), format == "auto" ? make.dtype() : DataType::kUInt8);
  };
  const Array flash[] = {cache({1, 6, 1, kSize}), cache({1, 6, 1, kSize})};
  ops::ReshapeAndCacheFlash::Call(key, key, slots, scale, scale, format, flash[0], flash[1]);
  for (const Array& array : flash) EXPECT_TRUE(array.Holds(Tabulate(6, kSize, at_slot))) << format;

  const Array keys = cache({1, 1, 3, 6, 7});
  const Array values = cache({1, 1, kSize, 6});
  ops::ReshapeAndCache::Call(key, key, keys, values, slots, scale, scale, format);
  EXPECT_TRUE(keys.Holds(
      Tabulate(18, 7, [&](Index row, Index i) { return at_slot(row % 6, row / 6 * 7 + i); })));
  EXPECT_TRUE(
      values.Holds(Tabulate(kSize, 6, [&](Index i, Index slot) { return at_slot(slot, i); })));
}

TEST(Caches, HoldValuesOrScaledFp8) {
  ForEachVariant([](Variant& make) {
    // Halved, these are 1, -1.5, a tie in e4m3, its least value, and past its greatest.
    const Values inputs = {2, -3, 2.125, 0x1p-8, 2048};
    CheckCacheWrites(make, "auto", inputs, inputs);
    CheckCacheWrites(make, "fp8_e4m3", inputs, {0x38, 0xbc, 0x38, 0x01, 0x7e});
    CheckCacheWrites(make, "fp8_e5m2", inputs, {0x3c, 0xbe, 0x3c, 0x18, 0x64});
  });
}

}  // namespace
}  // namespace infini::test
