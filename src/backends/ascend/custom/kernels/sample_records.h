// What the host tells the sampling kernels, in words of 4 bytes. Both compilers read this file.
#pragma once

#include <cstdint>

namespace infini::ascend {

// A row's record. Its edits are in order of token.
constexpr int32_t kRowFirstEdit = 0;
constexpr int32_t kRowEndEdit = 1;
// 0 for a greedy row.
constexpr int32_t kRowTopK = 2;
// From here on they are floats.
constexpr int32_t kRowScale = 3;
constexpr int32_t kRowTopP = 4;
constexpr int32_t kRowLogMinP = 5;
// In (0, 1].
constexpr int32_t kRowUniform = 6;
// -inf and NaN, which device code has no names for.
constexpr int32_t kRowLowest = 7;
constexpr int32_t kRowNoNumber = 8;
constexpr int32_t kRowWords = 9;

// An edit's record: the token, and three floats.
constexpr int32_t kEditToken = 0;
constexpr int32_t kEditBias = 1;
constexpr int32_t kEditRepetition = 2;
constexpr int32_t kEditPenalty = 3;
constexpr int32_t kEditWords = 4;

}  // namespace infini::ascend
