#include "ops/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "runtime/fail.h"

namespace infini::ops::detail {
namespace {

// Leaves room for the sums below.
constexpr std::uint64_t kLargestExtent = std::uint64_t{1} << 60;

// Contributes `step * x` for any x in [0, last].
struct Term {
  std::int64_t step;
  std::int64_t last;
};

// Searches for a choice of x in each term whose sum lies in a range.
class SumSearch {
 public:
  void Add(Term term) {
    if (term.step == 0 || term.last == 0) return;
    reach_ += term.step * term.last;
    const auto place = std::find_if(terms_.begin(), terms_.end(),
                                    [&](const Term& other) { return other.step <= term.step; });
    if (place != terms_.end() && place->step == term.step) {
      place->last += term.last;
    } else {
      terms_.insert(place, term);
    }
  }

  bool CanReach(std::int64_t low, std::int64_t high) { return Search(0, reach_, low, high); }

 private:
  // With the largest steps first, nested layouts leave at most two choices per term.
  bool Search(std::size_t next, std::int64_t reach, std::int64_t low, std::int64_t high) {
    if (high < 0 || low > reach) return false;
    if (next == terms_.size()) return true;
    const auto [step, last] = terms_[next];
    const std::int64_t rest = reach - step * last;
    const std::int64_t first = low > rest ? (low - rest + step - 1) / step : 0;
    for (std::int64_t x = first; x <= std::min(last, high / step); ++x) {
      if (--budget_ < 0 || Search(next + 1, rest, low - x * step, high - x * step)) return true;
    }
    return false;
  }

  std::vector<Term> terms_;
  std::int64_t reach_ = 0;
  std::int64_t budget_ = 1 << 20;
};

Term TermOf(const Tensor& tensor, std::size_t axis, std::size_t unit) {
  if (tensor.shape()[axis] == 1) return {0, 0};
  return {std::abs(tensor.strides()[axis]) * static_cast<std::int64_t>(unit),
          static_cast<std::int64_t>(tensor.shape()[axis]) - 1};
}

// Whether each axis steps over all that the axes with shorter strides span.
bool IsNested(const Tensor& tensor) {
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis) {
    const Term outer = TermOf(tensor, axis, 1);
    if (outer.last == 0) continue;
    std::int64_t spanned = 0;
    for (std::size_t other = 0; other < tensor.ndim(); ++other) {
      const Term inner = TermOf(tensor, other, 1);
      if (other != axis && inner.step <= outer.step) spanned += inner.step * inner.last;
    }
    if (spanned >= outer.step) return false;
  }
  return true;
}

}  // namespace

ByteRange RangeOf(const Tensor& tensor) {
  const std::size_t element = tensor.element_size();
  std::uint64_t bytes = element;
  std::uint64_t below = 0;
  std::uint64_t above = element;
  bool empty = false;
  bool overflowed = false;
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis) {
    const std::uint64_t extent = tensor.shape()[axis];
    empty |= extent == 0;
    if (extent <= 1) continue;
    const std::int64_t stride = tensor.strides()[axis];
    const auto bits = static_cast<std::uint64_t>(stride);
    std::uint64_t span = 0;
    overflowed |= __builtin_mul_overflow(bytes, extent, &bytes);
    overflowed |= __builtin_mul_overflow(stride < 0 ? -bits : bits, (extent - 1) * element, &span);
    overflowed |= span > kLargestExtent;
    (stride < 0 ? below : above) += span;
    overflowed |= below + above > kLargestExtent;
  }
  if (overflowed || bytes > kLargestExtent) {
    FailValue("has shape ", tensor.shape(), " and strides ", tensor.strides(),
              ", which no memory can hold");
  }
  const auto origin = reinterpret_cast<std::uintptr_t>(tensor.data());
  return empty ? ByteRange() : ByteRange{origin - below, origin + above};
}

bool IsSameView(const Tensor& a, const Tensor& b) {
  if (a.data() != b.data() || a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  for (std::size_t axis = 0; axis < a.ndim(); ++axis) {
    if (a.shape()[axis] > 1 && a.strides()[axis] != b.strides()[axis]) return false;
  }
  return true;
}

bool Overlaps(const Tensor& a, const Tensor& b) {
  const ByteRange first = RangeOf(a);
  const ByteRange second = RangeOf(b);
  if (!first.Meets(second)) return false;
  // A byte counted up from the start of `a` is the one counted down from the end of `b`.
  SumSearch search;
  for (const Tensor* tensor : {&a, &b}) {
    for (std::size_t axis = 0; axis < tensor->ndim(); ++axis) {
      search.Add(TermOf(*tensor, axis, tensor->element_size()));
    }
  }
  const auto distance = static_cast<std::int64_t>(second.end - 1 - first.begin);
  const auto slack = static_cast<std::int64_t>(a.element_size() + b.element_size() - 2);
  return search.CanReach(distance - slack, distance);
}

bool OverlapsItself(const Tensor& tensor) {
  if (tensor.numel() == 0 || IsNested(tensor)) return false;
  if (tensor.HasBroadcastDim()) return true;
  // Two indices meet if they differ by 1 or more on some axis, by anything on the later ones, and
  // the differences cancel.
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis) {
    const Term first = TermOf(tensor, axis, 1);
    if (first.last == 0) continue;
    SumSearch search;
    search.Add({first.step, first.last - 1});
    std::int64_t target = -first.step;
    for (std::size_t later = axis + 1; later < tensor.ndim(); ++later) {
      const Term term = TermOf(tensor, later, 1);
      search.Add({term.step, 2 * term.last});
      target += term.step * term.last;
    }
    if (search.CanReach(target, target)) return true;
  }
  return false;
}

}  // namespace infini::ops::detail
