#include "llm/layers/linear.h"

namespace infini::llm {

LinearShare LinearShare::Outputs(const WeightStore& store, const std::vector<LinearPart>& parts) {
  LinearShare share;
  for (const LinearPart& part : parts) {
    const LinearSpec& spec = part.spec;
    const Range range = part.range;
    share.weights.push_back(store.PieceOf(spec.weight, range));
    if (spec.bias) share.biases.push_back(store.PieceOf(*spec.bias, range));
    share.rows += range.count;
  }
  return share;
}

LinearShare LinearShare::Inputs(const WeightStore& store, const LinearSpec& spec, Range inputs) {
  const Range rows = {0, spec.weight.rows};
  LinearShare share = {rows.count, {store.PieceOf(spec.weight, rows, inputs)}};
  if (spec.bias && inputs.first == 0) share.biases = {store.PieceOf(*spec.bias, rows)};
  return share;
}

namespace {

using Pieces = std::vector<WeightPiece>;

Pieces Joined(const std::vector<LinearShare>& shares, Pieces LinearShare::* member) {
  Pieces pieces;
  for (const LinearShare& share : shares) {
    pieces.insert(pieces.end(), (share.*member).begin(), (share.*member).end());
  }
  return pieces;
}

}  // namespace

Linear::Linear(const LayerContext& context, const LinearShare& share, Precision precision)
    : weight_(context.store, share.rows, share.weights,
              {.is_exact = precision == Precision::kExact}) {
  if (!share.biases.empty()) context.store.Plan(bias_.emplace(), {share.rows}, share.biases);
}

LinearStack::LinearStack(const LayerContext& context, const std::vector<LinearShare>& shares,
                         std::size_t used)
    : weights_(context.store, shares.front().rows, Joined(shares, &LinearShare::weights),
               {.use = {shares.size(),
                        static_cast<double>(used) / static_cast<double>(shares.size()), used}}) {
  if (const Pieces biases = Joined(shares, &LinearShare::biases); !biases.empty()) {
    context.store.Plan(biases_.emplace(), {shares.size(), outputs()}, biases);
  }
}

}  // namespace infini::llm
