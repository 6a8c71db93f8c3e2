#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

namespace infini::rt::detail {

// The vector of integers behind `Shape` and `Strides`. Usual ranks need no allocation.
template <typename T>
class SmallVector {
  static_assert(std::is_integral_v<T>);

 public:
  using value_type = T;
  using size_type = std::size_t;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_type count, T value = 0) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) { assign(values.begin(), values.end()); }

  template <typename Iterator, typename = std::enable_if_t<!std::is_integral_v<Iterator>>>
  SmallVector(Iterator first, Iterator last) {
    assign(first, last);
  }

  // From any container of integers, such as a `std::vector` or a framework's own shape type.
  template <typename Range, typename = std::enable_if_t<std::is_integral_v<
                                std::decay_t<decltype(*std::begin(std::declval<const Range&>()))>>>>
  SmallVector(const Range& values) {
    assign(std::begin(values), std::end(values));
  }

  SmallVector(const SmallVector& other) { *this = other; }
  SmallVector(SmallVector&& other) noexcept { *this = std::move(other); }
  ~SmallVector() { delete[] heap_; }

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    if (heap_ != nullptr || other.heap_ != nullptr) {
      assign(other.begin(), other.end());
    } else {
      std::memcpy(inline_, other.inline_, sizeof(inline_));
      size_ = other.size_;
    }
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    delete[] heap_;
    std::memcpy(inline_, other.inline_, sizeof(inline_));
    heap_ = std::exchange(other.heap_, nullptr);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kInlineCapacity);
    return *this;
  }

  operator std::vector<T>() const { return std::vector<T>(begin(), end()); }

  T* data() { return heap_ != nullptr ? heap_ : inline_; }
  const T* data() const { return heap_ != nullptr ? heap_ : inline_; }
  size_type size() const { return size_; }
  bool empty() const { return size_ == 0; }

  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }

  T& operator[](size_type i) { return data()[i]; }
  const T& operator[](size_type i) const { return data()[i]; }
  T& front() { return data()[0]; }
  const T& front() const { return data()[0]; }
  T& back() { return data()[size_ - 1]; }
  const T& back() const { return data()[size_ - 1]; }

  void reserve(size_type count) {
    if (count <= capacity_) return;
    const size_type capacity = std::max(count, 2 * capacity_);
    T* grown = new T[capacity];
    std::copy(begin(), end(), grown);
    delete[] heap_;
    heap_ = grown;
    capacity_ = capacity;
  }

  void resize(size_type count, T value = 0) {
    while (size_ < count) push_back(value);
    size_ = count;
  }

  template <typename Iterator>
  void assign(Iterator first, Iterator last) {
    clear();
    for (; first != last; ++first) push_back(static_cast<T>(*first));
  }

  void push_back(T value) {
    reserve(size_ + 1);
    data()[size_++] = value;
  }

  T* insert(const T* position, T value) {
    const std::ptrdiff_t index = position - begin();
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
    return begin() + index;
  }

  T* erase(const T* position) {
    T* gap = begin() + (position - begin());
    for (T* next = gap + 1; next < end(); ++next) next[-1] = *next;
    --size_;
    return gap;
  }

  void pop_back() { --size_; }
  void clear() { size_ = 0; }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_type i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }
  friend bool operator!=(const SmallVector& a, const SmallVector& b) { return !(a == b); }

 private:
  static constexpr size_type kInlineCapacity = 5;

  T inline_[kInlineCapacity] = {};
  T* heap_ = nullptr;
  size_type size_ = 0;
  size_type capacity_ = kInlineCapacity;
};

}  // namespace infini::rt::detail
