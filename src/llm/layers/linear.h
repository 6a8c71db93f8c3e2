// A projection that knows how it is shared among ranks.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "llm/layers/layer.h"
#include "llm/layers/specs.h"
#include "llm/weights/projection.h"

namespace infini::llm {

// Some outputs of a projection, or some inputs.
struct LinearPart {
  const LinearSpec& spec;
  Range range;
};

inline LinearPart Whole(const LinearSpec& spec) { return {spec, {0, spec.weight.rows}}; }

// What a rank reads of projections.
struct LinearShare {
  // Column-parallel: some outputs of each of several, fused into one.
  static LinearShare Outputs(const WeightStore& store, const std::vector<LinearPart>& parts);
  // Row-parallel: some inputs. The ranks' results are summed, so only one adds the bias.
  static LinearShare Inputs(const WeightStore& store, const LinearSpec& spec, Range inputs);

  std::size_t rows = 0;
  std::vector<WeightStore::Piece> weights = {};
  std::vector<WeightStore::Piece> biases = {};
};

class Linear {
 public:
  // A choice between near ties needs weights and inputs that are not rounded.
  enum class Precision : std::uint8_t { kUsual, kExact };

  Linear(const LayerContext& context, const std::vector<LinearPart>& outputs,
         Precision precision = Precision::kUsual)
      : Linear(context, LinearShare::Outputs(context.store, outputs), precision) {}
  Linear(const LayerContext& context, const LinearSpec& spec, Range inputs)
      : Linear(context, LinearShare::Inputs(context.store, spec, inputs), Precision::kUsual) {}
  Linear(const Linear&) = delete;
  Linear& operator=(const Linear&) = delete;
  ~Linear() = default;

  std::size_t inputs() const { return weight_.columns(); }
  std::size_t outputs() const { return weight_.rows(); }

  void Run(const Tensor& input, const Tensor& out) const { weight_.Multiply(input, bias_, out); }

 private:
  Linear(const LayerContext& context, const LinearShare& share, Precision precision);

  Projection weight_;
  std::optional<Tensor> bias_;
};

// Projections of one shape, among which each row chooses.
class LinearStack {
 public:
  // A token goes through `used` of them.
  LinearStack(const LayerContext& context, const std::vector<LinearShare>& shares,
              std::size_t used);
  LinearStack(const LinearStack&) = delete;
  LinearStack& operator=(const LinearStack&) = delete;
  ~LinearStack() = default;

  std::size_t inputs() const { return weights_.columns(); }
  std::size_t outputs() const { return weights_.rows(); }

  // As the operator `expert_linear`.
  void Run(const Tensor& input, const Tensor& ids, const std::optional<Tensor>& weights,
           const Tensor& out) const {
    weights_.Run(input, {ids, weights}, biases_, out);
  }

 private:
  Projection weights_;
  std::optional<Tensor> biases_;
};

}  // namespace infini::llm
