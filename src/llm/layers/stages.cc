#include "llm/layers/stages.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <variant>

#include "llm/layers/branch.h"

namespace infini::llm {
namespace {

// Only rows with an output reach the head: all while decoding, and few of a prompt.
constexpr std::size_t kRowsPerOutput = 4;

bool MixesTokens(const LayerSpec& layer) {
  return std::holds_alternative<AttentionSpec>(layer) ||
         std::holds_alternative<LatentAttentionSpec>(layer) ||
         std::holds_alternative<GatedDeltaSpec>(layer);
}

// The branches that a stage can start with, then the end. Layers that share a cache stay together.
std::vector<std::size_t> Borders(const StackSpec& spec) {
  std::vector<std::size_t> borders;
  std::map<std::string, std::size_t> lenders;
  for (std::size_t index = 0; index < spec.branches.size(); ++index) {
    const LayerSpec& layer = spec.branches[index].layer;
    if (MixesTokens(layer)) borders.push_back(borders.empty() ? 0 : index);
    const auto* attention = std::get_if<AttentionSpec>(&layer);
    if (attention == nullptr || attention->cache.empty()) continue;
    const std::size_t lender = lenders.try_emplace(attention->cache, index).first->second;
    while (borders.back() > lender) borders.pop_back();
  }
  if (borders.empty()) borders.push_back(0);
  borders.push_back(spec.branches.size());
  return borders;
}

}  // namespace

std::vector<Range> CutIntoStages(const StackSpec& spec, std::size_t stages) {
  const std::vector<std::size_t> borders = Borders(spec);
  const std::size_t most = borders.size() - 1;
  if (stages < 1 || stages > most) {
    throw Error(Error::Kind::kInvalidValue,
                "pp must be from 1 to " + std::to_string(most) +
                    ", the model's count of layers that can stand apart, but is " +
                    std::to_string(stages));
  }
  std::vector<std::size_t> work_before = {0};
  for (const BranchSpec& branch : spec.branches) {
    work_before.push_back(work_before.back() + CostOf(branch).per_token);
  }
  work_before.back() += spec.embedding.size() / kRowsPerOutput;

  // For each number of stages, and each border at which they end.
  struct Best {
    std::size_t slowest = SIZE_MAX;
    std::size_t last_start = 0;
  };
  std::vector best(stages + 1, std::vector<Best>(most + 1));
  best[0][0].slowest = 0;
  for (std::size_t count = 1; count <= stages; ++count) {
    for (std::size_t end = count; end <= most; ++end) {
      for (std::size_t start = 0; start < end; ++start) {
        const std::size_t slowest =
            std::max(best[count - 1][start].slowest,
                     work_before[borders[end]] - work_before[borders[start]]);
        if (slowest < best[count][end].slowest) best[count][end] = {slowest, start};
      }
    }
  }
  std::vector<Range> ranges(stages);
  for (std::size_t count = stages, end = most; count > 0; --count) {
    const std::size_t start = best[count][end].last_start;
    ranges[count - 1] = {borders[start], borders[end] - borders[start]};
    end = start;
  }
  return ranges;
}

}  // namespace infini::llm
