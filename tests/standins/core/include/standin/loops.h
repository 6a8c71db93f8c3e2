// The arithmetic that operator libraries have in common, for queued work on device arrays.
#pragma once

#include <span>
#include <vector>

#include "standin/operands.h"

namespace standin {

int64_t Magnitude(int64_t x);
double Rsqrt(double x);
double Sigmoid(double x);
double Silu(double x);
double Gelu(double x);
double TanhGelu(double x);
// `whole` is for integers.
void MapElements(const Array& x, const Array& y, double (*real)(double),
                 int64_t (*whole)(int64_t) = nullptr);
void Clamp(const Array& x, const Value& low, const Value& high, const Array& y);

// The products of matrices [batch..., m, k] and [batch..., n, k], whose elements are given.
std::vector<float> MultiplyRows(const std::vector<float>& a, const Shape& a_shape,
                                const std::vector<float>& b, int64_t n);

void Flip(const Array& x, const Shape& axes, const Array& y);
void KeepTriangle(const Array& x, int64_t diagonal, bool upper, const Array& y);
// An index out of range is a fault.
void Gather(const Array& table, int64_t axis, const Array& index, const Array& out);
// The order of writes to one index is undefined, so unequal ones leave garbage.
void Scatter(const Array& source, int64_t axis, const Array& index, const Array& table,
             bool repeats_allowed);

// Calls visit(row, its number) for each row of `length` values.
template <typename Number, typename Visit>
void ForEachRow(std::vector<Number>& values, int64_t length, const Visit& visit) {
  for (size_t first = 0; first < values.size(); first += length) {
    visit(std::span(values.data() + first, length), first / length);
  }
}

struct Reduction {
  Array rows;  // The input with the reduced axes last.
  int64_t length = 1;
  Array out;
};

// Checks the shape of `out`. The axes are distinct and ascending.
Reduction ReductionOver(const Array& x, const Shape& axes, bool keep, const Array& out);

// Sums of integers wrap. In maxima and sorting, NaN is above everything.
void Sum(const Reduction& reduction);
void Max(const Reduction& reduction);
void ArgMax(const Reduction& reduction);
void Cumsum(const Array& x, int64_t axis, const Array& y);
void Softmax(const Array& x, int64_t axis, const Array& y);
// Keeps as many of each row as the outputs hold. Ties come out reversed unless `stable`.
void Sort(const Array& x, int64_t axis, bool stable, bool descending, const Array& sorted,
          const Array& indices);

}  // namespace standin
