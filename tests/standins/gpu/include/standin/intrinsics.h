// The types and functions of device code that involve no other thread. Since threads take turns,
// an atomic is a plain update.
#pragma once

#include <math.h>

#include <type_traits>

#include "standin/halves.h"

#define STANDIN_VECTORS(name, T)                             \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
STANDIN_VECTORS(float, float)
STANDIN_VECTORS(int, int)
STANDIN_VECTORS(uint, unsigned)

template <typename A, typename B>
std::common_type_t<A, B> min(A a, B b) {
  return b < a || a != a ? b : a;
}
template <typename A, typename B>
std::common_type_t<A, B> max(A a, B b) {
  return b > a || a != a ? b : a;
}

#define STANDIN_ATOMIC(name, updated)               \
  template <typename T>                             \
  T name(T* address, std::common_type_t<T> value) { \
    const T old = *address;                         \
    *address = updated;                             \
    return old;                                     \
  }
STANDIN_ATOMIC(atomicAdd, old + value)
STANDIN_ATOMIC(atomicSub, old - value)
STANDIN_ATOMIC(atomicMin, min(old, value))
STANDIN_ATOMIC(atomicMax, max(old, value))
STANDIN_ATOMIC(atomicOr, old | value)
STANDIN_ATOMIC(atomicAnd, (old & value))
STANDIN_ATOMIC(atomicExch, value)
STANDIN_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
template <typename T>
T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
  return atomicExch(address, *address == expected ? value : *address);
}
inline void __threadfence() {}
inline void __threadfence_block() {}

template <typename T>
T __ldg(const T* address) {
  return *address;
}
#define __ldcs __ldg
#define __ldcg __ldg
template <typename T>
void __stcs(T* address, T value) {
  *address = value;
}
#define __stwb __stcs

// The C library declares these names for itself.
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define rsqrtf(x) (1.0F / sqrtf(x))
#define rsqrt(x) (1.0 / sqrt(x))
// As on the device, a divisor above 2^126 gives 0.
inline float __fdividef(float a, float b) { return a * (fabsf(b) > 0x1p126F ? 0.0F / b : 1 / b); }
inline float __frcp_rn(float a) { return 1 / a; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }

inline unsigned __float_as_uint(float a) { return standin::gpu::BitCast<unsigned>(a); }
inline int __float_as_int(float a) { return standin::gpu::BitCast<int>(a); }
inline float __uint_as_float(unsigned a) { return standin::gpu::BitCast<float>(a); }
inline float __int_as_float(int a) { return standin::gpu::BitCast<float>(a); }
inline long long __double_as_longlong(double a) { return standin::gpu::BitCast<long long>(a); }
inline double __longlong_as_double(long long a) { return standin::gpu::BitCast<double>(a); }

inline int __popc(unsigned a) { return __builtin_popcount(a); }
inline int __popcll(unsigned long long a) { return __builtin_popcountll(a); }
inline int __clz(int a) { return a == 0 ? 32 : __builtin_clz(a); }
inline int __clzll(long long a) { return a == 0 ? 64 : __builtin_clzll(a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline int __ffsll(long long a) { return __builtin_ffsll(a); }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<unsigned __int128>(a) * b >> 64;
}
