// The tile instructions, in tests. They fault where the hardware would, and round as it does.
#pragma once

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <optional>

namespace infini::cpu::amx {

struct State {
  Shapes shapes;
  unsigned char tiles[8][16][64];
};

inline thread_local std::optional<State> state;

inline void Require(bool holds) {
  if (!holds) std::abort();
}

// The state, for an instruction on that tile.
inline State& With(int tile) {
  if (!state || state->shapes.rows[tile] == 0) std::abort();
  return *state;
}

inline void Configure(const Shapes& shapes) {
  Require(shapes.palette == 1);
  for (const std::uint8_t byte : shapes.reserved) Require(byte == 0);
  for (int tile = 0; tile < 16; ++tile) {
    Require(shapes.rows[tile] <= (tile < 8 ? 16 : 0) && shapes.row_bytes[tile] <= 64);
    Require((shapes.rows[tile] == 0) == (shapes.row_bytes[tile] == 0));
  }
  state = State{shapes, {}};
}

inline void Release() { state.reset(); }

template <int kTile>
void Zero() {
  std::memset(With(kTile).tiles[kTile], 0, sizeof(State::tiles[kTile]));
}

template <int kTile>
void Load(const void* from, Index stride) {
  auto& [shapes, tiles] = With(kTile);
  for (Index row = 0; row < shapes.rows[kTile]; ++row) {
    std::memcpy(tiles[kTile][row], static_cast<const char*>(from) + row * stride,
                shapes.row_bytes[kTile]);
  }
}

template <int kTile>
void Store(void* to, Index stride) {
  const auto& [shapes, tiles] = With(kTile);
  for (Index row = 0; row < shapes.rows[kTile]; ++row) {
    std::memcpy(static_cast<char*>(to) + row * stride, tiles[kTile][row], shapes.row_bytes[kTile]);
  }
}

inline float Flushed(float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
}

// The even and the odd terms are two chains from zero, whose sum is added last.
template <int kSums, int kLeft, int kRight>
void AddPairProducts() {
  static_assert(kSums != kLeft && kSums != kRight && kLeft != kRight);
  const Shapes& shapes = With(kSums).shapes;
  auto& tiles = With(kSums).tiles;
  Require(shapes.rows[kSums] == shapes.rows[kLeft] &&
          shapes.row_bytes[kSums] == shapes.row_bytes[kRight] &&
          shapes.row_bytes[kLeft] == 4 * shapes.rows[kRight] && shapes.row_bytes[kSums] % 4 == 0);
  const auto factor = [&](int tile, Index row, Index byte) {
    const std::uint32_t bits = LoadAs<std::uint16_t>(&tiles[tile][row][byte]);
    return Flushed(std::bit_cast<float>(bits << 16));
  };
  for (Index m = 0; m < shapes.rows[kSums]; ++m) {
    for (Index n = 0; n < shapes.row_bytes[kSums]; n += 4) {
      float chains[2] = {};
      for (Index k = 0; k < shapes.rows[kRight]; ++k) {
        for (const Index half : {0, 1}) {
          chains[half] = Flushed(std::fma(factor(kLeft, m, 4 * k + 2 * half),
                                          factor(kRight, k, n + 2 * half), chains[half]));
        }
      }
      unsigned char* sum = &tiles[kSums][m][n];
      StoreAs(sum, Flushed(Flushed(LoadAs<float>(sum)) + Flushed(chains[0] + chains[1])));
    }
  }
}

}  // namespace infini::cpu::amx
