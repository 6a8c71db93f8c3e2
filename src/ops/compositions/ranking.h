// Sampling as a sort, a running sum, and counts of the sums below a threshold.
#pragma once

#include "ops/compositions/forms.h"

namespace infini::ops::compose {

inline const char* DeclinesDrawing(const Tensor& logits, const rt::Launch& launch) {
  // Ranks are counted in f32.
  if (Extent(logits, 1) > Index{1} << 24) return "takes at most 2^24 logits per row";
  return DeclinesCapture(launch);
}

// Rows of tokens, best first.
struct Ranking {
  // int64 `[rows, V]`.
  Tensor tokens;
  // `[rows, V]`: the probability of each token and those before it.
  Tensor masses;
  // `[rows, 1]`: how many have a probability above 0.
  Tensor possible;
};

inline Tensor CountLess(Composer& c, const Tensor& a, const Tensor& b) {
  return c.Sum(c.Float(c.Less(a, b)));
}

// The first entries of each row, in tables of one shape. Counts are f32 `[rows, 1]`, and 1 or more.
class Prefixes {
 public:
  Prefixes(Composer& c, const Tensor& table)
      : c_(c),
        one_(c.Constant(1)),
        before_row_(c.Add(c.Constant(-1), c.Float(Unsqueeze(c.Iota(0, Extent(table, 0)), 1)),
                          Extent(table, 1))) {}

  Tensor Last(const Tensor& table, const Tensor& count) const {
    const Tensor places = c_.Convert(c_.Add(before_row_, count), DataType::kInt32);
    return c_.Gather(Reshape(table, {Count(table), 1}), places);
  }

  // How many tokens it takes to reach `mass`, but at most `limit`.
  Tensor Reaching(const Tensor& masses, const Tensor& mass, const Tensor& limit) const {
    return c_.Smaller(c_.Add(CountLess(c_, masses, mass), one_), limit);
  }

  // One of the first `count` tokens. `uniform` is in (0, 1].
  Tensor Draw(const Ranking& ranking, const Tensor& count, const Tensor& uniform) const {
    const Tensor mass = c_.Mul(Last(ranking.masses, count), uniform);
    return Last(ranking.tokens, Reaching(ranking.masses, mass, count));
  }

 private:
  Composer& c_;
  Tensor one_;
  Tensor before_row_;
};

}  // namespace infini::ops::compose
