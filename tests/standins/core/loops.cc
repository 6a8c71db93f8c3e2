#include "standin/loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <utility>

#include "standin/dot.h"

namespace standin {
namespace {

std::vector<int64_t> LoadIndices(const Array& index, int64_t limit) {
  auto indices = Load<int64_t>(index);
  for (const int64_t i : indices) Expect(i >= 0 && i < limit, "an index is out of range");
  return indices;
}

// The slices of an array along one axis, as dense bytes.
class Slices {
 public:
  Slices(const Array& array, int64_t axis)
      : slice_(Mapped(array).Narrow(axis, 0, 1)),
        first_(slice_.data),
        step_(array.strides[axis] * SizeOf(array.type)) {}

  Bytes Get(int64_t index) { return Packed(At(index)); }
  void Set(int64_t index, const Bytes& bytes) { Unpack(bytes.data(), At(index)); }

 private:
  const Array& At(int64_t index) {
    slice_.data = first_ + index * step_;
    return slice_;
  }

  Array slice_;
  std::byte* first_;
  int64_t step_;
};

template <typename Number, typename Function>
void Transform(const Array& x, const Array& y, const Function& function) {
  auto values = Load<Number>(x);
  for (Number& value : values) value = function(value);
  Store(values, y);
}

template <typename Number>
bool Below(Number a, Number b) {
  return a < b || (a == a && b != b);
}

template <typename Number>
auto Largest(std::span<Number> row) {
  return std::max_element(row.begin(), row.end(), Below<Number>);
}

template <typename Number, typename Result, typename Function>
void Reduce(const Reduction& reduction, const Function& function) {
  auto values = Load<Number>(reduction.rows);
  std::vector<Result> results(reduction.out.count());
  ForEachRow(values, reduction.length, [&](auto row, size_t i) { results[i] = function(row); });
  Store(results, reduction.out);
}

template <typename Number, typename Function>
void MapRows(const Array& x, int64_t axis, const Array& y, const Function& function) {
  auto values = Load<Number>(x.MoveToEnd(axis));
  ForEachRow(values, x.rank() > 0 ? x.shape[axis] : 1, [&](auto row, size_t) { function(row); });
  Store(values, y.MoveToEnd(axis));
}

// Sums of integers are unsigned, so that they wrap.
template <typename Function>
void WithSum(Type type, const Function& function) {
  IsFloat(type) ? function(double{}) : function(uint64_t{});
}

template <typename Number>
void SortAs(const Array& x, int64_t axis, bool stable, bool descending, const Array& sorted,
            const Array& indices) {
  auto values = Load<Number>(x.MoveToEnd(axis));
  std::vector<Number> kept(sorted.count());
  std::vector<int64_t> order(kept.size());
  std::vector<std::pair<Number, int64_t>> entries(x.shape[axis]);
  size_t next = 0;
  ForEachRow(values, x.shape[axis], [&](auto row, size_t) {
    for (size_t i = 0; i < row.size(); ++i) entries[i] = {row[i], i};
    std::sort(entries.begin(), entries.end(), [&](const auto& a, const auto& b) {
      if (Below(a.first, b.first)) return !descending;
      if (Below(b.first, a.first)) return descending;
      return stable ? a.second < b.second : b.second < a.second;
    });
    for (int64_t i = 0; i < sorted.shape[axis]; ++i, ++next) {
      kept[next] = entries[i].first;
      order[next] = entries[i].second;
    }
  });
  Store(kept, sorted.MoveToEnd(axis));
  Store(order, indices.MoveToEnd(axis));
}

}  // namespace

int64_t Magnitude(int64_t x) { return x < 0 && x != INT64_MIN ? -x : x; }
double Rsqrt(double x) { return 1 / std::sqrt(x); }
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Silu(double x) { return x / (1 + std::exp(-x)); }
double Gelu(double x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2); }
double TanhGelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

void MapElements(const Array& x, const Array& y, double (*real)(double),
                 int64_t (*whole)(int64_t)) {
  IsFloat(x.type) ? Transform<double>(x, y, real) : Transform<int64_t>(x, y, whole);
}

void Clamp(const Array& x, const Value& low, const Value& high, const Array& y) {
  const auto clamp = [&]<typename Number>(Number least, Number most) {
    Transform<Number>(x, y, [=](Number value) { return std::max(std::min(value, most), least); });
  };
  IsFloat(x.type) ? clamp(low.real, high.real) : clamp(low.whole, high.whole);
}

std::vector<float> MultiplyRows(const std::vector<float>& a, const Shape& a_shape,
                                const std::vector<float>& b, int64_t n) {
  const int64_t batches = Product(a_shape, 0, a_shape.size() - 2);
  const int64_t m = a_shape[a_shape.size() - 2];
  const int64_t k = a_shape.back();
  constexpr int64_t kCachedColumns = 32;
  std::vector<float> values(batches * m * n);
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t first = 0; first < n; first += kCachedColumns) {
      for (int64_t i = batch * m; i < (batch + 1) * m; ++i) {
        for (int64_t j = first; j < std::min(n, first + kCachedColumns); ++j) {
          values[i * n + j] = Dot(a.data() + i * k, b.data() + (batch * n + j) * k, k);
        }
      }
    }
  }
  return values;
}

void Flip(const Array& x, const Shape& axes, const Array& y) {
  Bytes bytes = Packed(Mapped(x));
  for (const int64_t axis : axes) {
    const int64_t slice = Product(x.shape, axis + 1) * SizeOf(x.type);
    const int64_t whole = Product(x.shape, axis) * SizeOf(x.type);
    for (auto first = bytes.begin(); first != bytes.end(); first += whole) {
      for (auto low = first, high = first + whole - slice; low < high; high -= slice) {
        std::swap_ranges(low, low + slice, high);
        low += slice;
      }
    }
  }
  Unpack(bytes.data(), Mapped(y));
}

void KeepTriangle(const Array& x, int64_t diagonal, bool upper, const Array& y) {
  const int64_t rows = x.shape[x.rank() - 2];
  const int64_t columns = x.shape.back();
  const int64_t size = SizeOf(x.type);
  const int64_t shift = std::clamp(diagonal, -rows, columns) + (upper ? 0 : 1);
  Bytes bytes = Packed(Mapped(x));
  for (int64_t row = 0; row < Product(x.shape, 0, x.rank() - 1); ++row) {
    const int64_t edge = std::clamp<int64_t>(row % rows + shift, 0, columns);
    std::memset(bytes.data() + (row * columns + (upper ? 0 : edge)) * size, 0,
                (upper ? edge : columns - edge) * size);
  }
  Unpack(bytes.data(), Mapped(y));
}

void Gather(const Array& table, int64_t axis, const Array& index, const Array& out) {
  Slices from(table, axis);
  Slices to(out, axis);
  int64_t place = 0;
  for (const int64_t i : LoadIndices(index, table.shape[axis])) to.Set(place++, from.Get(i));
}

void Scatter(const Array& source, int64_t axis, const Array& index, const Array& table,
             bool repeats_allowed) {
  Slices from(source, axis);
  Slices to(table, axis);
  std::vector<bool> written(table.shape[axis]);
  int64_t place = 0;
  for (const int64_t i : LoadIndices(index, table.shape[axis])) {
    Bytes slice = from.Get(place++);
    Expect(repeats_allowed || !written[i], "an index is repeated");
    if (written[i] && slice != to.Get(i)) std::fill(slice.begin(), slice.end(), std::byte{0x7f});
    written[i] = true;
    to.Set(i, slice);
  }
}

Reduction ReductionOver(const Array& x, const Shape& axes, bool keep, const Array& out) {
  Reduction reduction{x, 1, out};
  Shape shape = x.shape;
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t axis = axes[i];
    reduction.rows = reduction.rows.MoveToEnd(axis);
    reduction.length *= x.shape[axis];
    shape[axis] = 1;
    if (!keep) shape.erase(shape.begin() + axis);
  }
  RequireShape(out, "out", shape);
  return reduction;
}

void Sum(const Reduction& reduction) {
  WithSum(reduction.out.type, [&]<typename Number>(Number zero) {
    Reduce<Number, Number>(reduction,
                           [&](auto row) { return std::accumulate(row.begin(), row.end(), zero); });
  });
}

void Max(const Reduction& reduction) {
  WithNumber(reduction.rows.type, [&]<typename Number>(Number) {
    Reduce<Number, Number>(reduction, [](auto row) { return *Largest(row); });
  });
}

void ArgMax(const Reduction& reduction) {
  WithNumber(reduction.rows.type, [&]<typename Number>(Number) {
    Reduce<Number, int64_t>(reduction, [](auto row) { return Largest(row) - row.begin(); });
  });
}

void Cumsum(const Array& x, int64_t axis, const Array& y) {
  WithSum(y.type, [&]<typename Number>(Number) {
    MapRows<Number>(x, axis, y,
                    [](auto row) { std::partial_sum(row.begin(), row.end(), row.begin()); });
  });
}

void Softmax(const Array& x, int64_t axis, const Array& y) {
  MapRows<double>(x, axis, y, [](auto row) {
    const double largest = *Largest(row);
    long double sum = 0;  // Long rows of f64 need the extra digits.
    for (double& value : row) sum += value = std::exp(value - largest);
    for (double& value : row) value /= static_cast<double>(sum);
  });
}

void Sort(const Array& x, int64_t axis, bool stable, bool descending, const Array& sorted,
          const Array& indices) {
  const auto sort = IsFloat(x.type) ? SortAs<float> : SortAs<int64_t>;
  sort(x, axis, stable, descending, sorted, indices);
}

}  // namespace standin
