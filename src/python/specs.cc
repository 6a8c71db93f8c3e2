#include "python/specs.h"

#include <nanobind/stl/string.h>

#include <map>
#include <utility>

namespace infini::python {
namespace {

namespace nb = nanobind;

// Fills structs from Python objects with attributes of the same names.
class Converter {
 public:
  template <typename T>
  T Convert(nb::handle source) {
    T value{};
    Read(source, value);
    return value;
  }

 private:
  template <typename T>
  void Read(nb::handle source, T& value) {
    value = nb::cast<T>(source);
  }

  template <typename T>
  void Read(nb::handle source, std::optional<T>& value) {
    if (!source.is_none()) value = Convert<T>(source);
  }

  template <typename T>
  void Read(nb::handle source, std::vector<T>& values) {
    for (const nb::handle each : source) values.push_back(Convert<T>(each));
  }

  // Each field is followed by its name.
  template <typename T, typename... Rest>
  void Fields(nb::handle source, T& field, const char* name, Rest&... rest) {
    Read(nb::object(source.attr(name)), field);
    if constexpr (sizeof...(rest) > 0) Fields(source, rest...);
  }

#define FIELD(name) spec.name, #name

  void Read(nb::handle source, llm::WeightSpec& spec) {
    Fields(source, FIELD(name), FIELD(rows), FIELD(columns), FIELD(first_row));
  }

  void Read(nb::handle source, llm::NormSpec& spec) {
    Fields(source, FIELD(weight), FIELD(epsilon), FIELD(offset), FIELD(scale), FIELD(groups));
  }

  void Read(nb::handle source, llm::LinearSpec& spec) {
    Fields(source, FIELD(weight), FIELD(bias));
  }

  void Read(nb::handle source, llm::SharedRotary& shared) {
    if (source.is_none()) return;
    llm::SharedRotary& known = rotaries_[source.ptr()];
    if (!known) {
      llm::RotarySpec spec;
      Fields(source, FIELD(frequencies), FIELD(interleaved), FIELD(magnitude), FIELD(growth),
             FIELD(original_context), FIELD(long_frequencies));
      known = std::make_shared<llm::RotarySpec>(std::move(spec));
    }
    shared = known;
  }

  void Read(nb::handle source, llm::IndexerSpec& spec) {
    Fields(source, FIELD(heads), FIELD(budget), FIELD(group_size), FIELD(projection),
           FIELD(query_norm), FIELD(key_norm));
  }

  void Read(nb::handle source, llm::AttentionSpec& spec) {
    Fields(source, FIELD(heads), FIELD(kv_heads), FIELD(head_size), FIELD(query), FIELD(key),
           FIELD(value), FIELD(output), FIELD(rotary), FIELD(query_rotary), FIELD(query_norm),
           FIELD(key_norm), FIELD(value_norm), FIELD(scale), FIELD(window), FIELD(sinks),
           FIELD(is_gated), FIELD(cache), FIELD(indexer));
  }

  void Read(nb::handle source, llm::LatentAttentionSpec& spec) {
    Fields(source, FIELD(plain_size), FIELD(query_down), FIELD(query_norm), FIELD(query),
           FIELD(latent), FIELD(latent_norm), FIELD(into_latent), FIELD(out_of_latent),
           FIELD(output), FIELD(rotary), FIELD(scale));
  }

  void Read(nb::handle source, llm::GatedDeltaSpec& spec) {
    Fields(source, FIELD(key_heads), FIELD(value_heads), FIELD(key_size), FIELD(value_size),
           FIELD(query_key_value), FIELD(convolution), FIELD(a), FIELD(b), FIELD(a_log),
           FIELD(dt_bias), FIELD(norm), FIELD(gate), FIELD(gate_is_sigmoid), FIELD(output));
  }

  void Read(nb::handle source, llm::ActivationSpec::Kind& kind) {
    using Kind = llm::ActivationSpec::Kind;
    static const std::map<std::string, Kind> kKinds = {{"silu", Kind::kSilu},
                                                       {"gelu_tanh", Kind::kGeluTanh},
                                                       {"clamped_swiglu", Kind::kClampedSwiglu}};
    kind = kKinds.at(Convert<std::string>(source));
  }

  void Read(nb::handle source, llm::ActivationSpec& spec) {
    Fields(source, FIELD(kind), FIELD(alpha), FIELD(limit));
  }

  void Read(nb::handle source, llm::MlpSpec& spec) {
    Fields(source, FIELD(gate), FIELD(up), FIELD(down), FIELD(activation));
  }

  void Read(nb::handle source, llm::RouterSpec& spec) {
    Fields(source, FIELD(scores), FIELD(chosen), FIELD(renormalizes), FIELD(choice_bias),
           FIELD(groups), FIELD(chosen_groups), FIELD(scale), FIELD(expert_scales), FIELD(norm));
  }

  void Read(nb::handle source, llm::ExpertsSpec& spec) {
    Fields(source, FIELD(router), FIELD(experts), FIELD(norm), FIELD(shared), FIELD(shared_gate));
  }

  void Read(nb::handle source, llm::InputGateSpec& spec) {
    Fields(source, FIELD(index), FIELD(gate), FIELD(output));
  }

  void Read(nb::handle source, llm::NgramsSpec& spec) {
    Fields(source, FIELD(table), FIELD(multipliers), FIELD(head_rows), FIELD(end_token), FIELD(key),
           FIELD(value), FIELD(key_norm), FIELD(query_norm), FIELD(convolution_norm),
           FIELD(convolution));
  }

  void Read(nb::handle source, llm::MixerSpec& spec) {
    Fields(source, FIELD(norm), FIELD(down), FIELD(up), FIELD(injection));
  }

  void Read(nb::handle source, llm::SumSpec& spec) { Fields(source, FIELD(width), FIELD(terms)); }

  void Read(nb::handle source, llm::BranchSpec& spec) {
    Fields(source, FIELD(reader), FIELD(layer), FIELD(output_norm), FIELD(scale),
           FIELD(residual_scale));
  }

  void Read(nb::handle source, llm::LayerInputsSpec& spec) {
    Fields(source, FIELD(table), FIELD(projection), FIELD(norm));
  }

  void Read(nb::handle source, llm::StackSpec& spec) {
    Fields(source, FIELD(embedding), FIELD(branches), FIELD(final_reader), FIELD(head),
           FIELD(context), FIELD(embedding_scale), FIELD(logit_scale), FIELD(logit_cap),
           FIELD(streams), FIELD(layer_inputs));
  }

  void Read(nb::handle source, llm::Order& order) {
    if (source.is_none()) return;
    llm::Order& known = orders_[source.ptr()];
    if (!known) {
      const nb::bytes bytes(source.attr("tobytes")());
      const auto* first = static_cast<const std::int32_t*>(bytes.data());
      known = std::make_shared<std::vector<std::int32_t>>(first, first + nb::len(source));
    }
    order = known;
  }

  void Read(nb::handle source, llm::StoredAxis& spec) {
    Fields(source, FIELD(stride), FIELD(run), FIELD(step), FIELD(order));
  }

  void Read(nb::handle source, llm::StoredArray& spec) {
    using Coding = llm::StoredArray::Coding;
    spec.path = nb::bytes(source.attr("path").attr("__bytes__")()).c_str();
    const auto dtype = Convert<std::string>(source.attr("dtype"));
    if (dtype == "uint4") {
      spec.coding = Coding::kNibbles;
      spec.dtype = rt::DataType::kUInt8;
    } else if (dtype == "exponent") {
      spec.coding = Coding::kExponents;
    } else {
      spec.dtype = rt::DataTypeFromString(dtype);
    }
    const nb::bytes data(source.attr("data"));
    spec.data.assign(data.c_str(), data.size());
    Fields(source, FIELD(offset), FIELD(rows), FIELD(columns), FIELD(bias));
  }

  void Read(nb::handle source, std::shared_ptr<const llm::LowRank>& shared) {
    if (source.is_none()) return;
    llm::LowRank spec;
    Fields(source, FIELD(down), FIELD(up), FIELD(rank), FIELD(scale));
    shared = std::make_shared<llm::LowRank>(std::move(spec));
  }

  void Read(nb::handle source, llm::Rounding& spec) {
    Fields(source, FIELD(first), FIELD(rows), FIELD(format));
  }

  void Read(nb::handle source, llm::StoredTensor& spec) {
    Fields(source, FIELD(rows), FIELD(values), FIELD(format), FIELD(fine_format),
           FIELD(block_columns), FIELD(block_bytes), FIELD(scales), FIELD(zero_points),
           FIELD(column_places), FIELD(is_transposed), FIELD(shards), FIELD(low_rank),
           FIELD(roundings));
  }

#undef FIELD

  // If the object's class has that name, it becomes that alternative.
  template <typename Spec, typename Variant>
  bool ReadAs(nb::handle source, const char* name, Variant& variant) {
    if (Convert<std::string>(source.type().attr("__name__")) != name) return false;
    variant = Convert<Spec>(source);
    return true;
  }

  void Read(nb::handle source, llm::ReaderSpec& spec) {
    if (!ReadAs<llm::NormSpec>(source, "Norm", spec)) ReadAs<llm::MixerSpec>(source, "Mixer", spec);
  }

  void Read(nb::handle source, llm::LayerSpec& spec) {
    if (ReadAs<llm::AttentionSpec>(source, "Attention", spec) ||
        ReadAs<llm::LatentAttentionSpec>(source, "LatentAttention", spec) ||
        ReadAs<llm::GatedDeltaSpec>(source, "GatedDelta", spec) ||
        ReadAs<llm::MlpSpec>(source, "Mlp", spec) ||
        ReadAs<llm::ExpertsSpec>(source, "Experts", spec) ||
        ReadAs<llm::InputGateSpec>(source, "InputGate", spec) ||
        ReadAs<llm::NgramsSpec>(source, "Ngrams", spec) ||
        ReadAs<llm::SumSpec>(source, "Sum", spec)) {
      return;
    }
    throw nb::type_error("a branch has an unknown layer");
  }

  std::map<PyObject*, llm::SharedRotary> rotaries_;
  std::map<PyObject*, llm::Order> orders_;
};

}  // namespace

llm::StackSpec ToStackSpec(nb::handle stack) { return Converter().Convert<llm::StackSpec>(stack); }

llm::StoredTensors ToStoredTensors(const nb::dict& tensors) {
  llm::StoredTensors stored;
  Converter converter;
  for (const auto [name, tensor] : tensors) {
    stored[nb::cast<std::string>(name)] = converter.Convert<llm::StoredTensor>(tensor);
  }
  return stored;
}

}  // namespace infini::python
