#include "runtime/half.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace infini::test {
namespace {

// The format's definition. The exponent of infinity reads as one more power of two.
float ValueOf(int bits, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = bits >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  if (exponent == 0) return std::ldexp(static_cast<float>(fraction), 1 - bias - fraction_bits);
  return std::ldexp(static_cast<float>(fraction + (1 << fraction_bits)),
                    exponent - bias - fraction_bits);
}

template <typename Half>
float Widen(int bits) {
  return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
}

template <typename Half>
void ExpectExactConversions(int fraction_bits) {
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;
  for (int bits = 0; bits < infinity; ++bits) {
    const float value = ValueOf(bits, fraction_bits);
    ASSERT_EQ(Widen<Half>(bits), value);
    ASSERT_EQ(Widen<Half>(bits | 0x8000), -value);
    ASSERT_EQ(Half(value).bits, bits);
    ASSERT_EQ(Half(-value).bits, bits | 0x8000);

    const float step = ValueOf(bits | 1, fraction_bits) - ValueOf(bits & ~1, fraction_bits);
    const float tie = value + step / 2;
    ASSERT_EQ(Half(std::nextafter(tie, 0.0F)).bits, bits);
    ASSERT_EQ(Half(tie).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(tie, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Widen<Half>(infinity), INFINITY);
  EXPECT_EQ(Half(-INFINITY).bits, infinity | 0x8000);
  for (int bits = infinity + 1; bits < 0x8000; ++bits) ASSERT_TRUE(std::isnan(Widen<Half>(bits)));
  for (const std::uint32_t nan : {0x7f800001U, 0x7fc00000U, 0xffffffffU}) {
    EXPECT_TRUE(std::isnan(static_cast<float>(Half(std::bit_cast<float>(nan)))));
  }
}

TEST(Half, EveryFloat16WidensExactlyAndRoundsToNearestEven) { ExpectExactConversions<Float16>(10); }

TEST(Half, EveryBFloat16WidensExactlyAndRoundsToNearestEven) {
  ExpectExactConversions<BFloat16>(7);
}

}  // namespace
}  // namespace infini::test
