// A model on its devices, for `infini.llm`, which checks what it passes here.
#include "llm/runner/model_runner.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <tuple>
#include <utility>

#include "ccl/job.h"
#include "llm/device/communicator.h"
#include "llm/device/memory.h"
#include "llm/preflight.h"
#include "python/bindings.h"
#include "python/gil.h"
#include "python/signals.h"
#include "python/specs.h"
#include "python/values.h"

namespace infini::python {
namespace {

using OptionalName = std::optional<std::string_view>;
using WithoutGil = nb::call_guard<ReleasedGil>;

constexpr std::string_view kMixed = "mixed";

int JobRank() {
  int rank = 0;
  if (infinicclGetRank(&rank) != infinicclSuccess) {
    throw Error(Error::Kind::kRuntime, infinicclGetLastError(nullptr));
  }
  return rank;
}

std::optional<rt::DataType> ToDataType(OptionalName name) {
  return name ? std::optional(rt::DataTypeFromString(*name)) : std::nullopt;
}

llm::Quantization ToQuantization(OptionalName name) {
  if (!name) return llm::Quantization::kNone;
  if (name == "int8") return llm::Quantization::kInt8;
  if (name == "int4") return llm::Quantization::kInt4;
  throw Error(Error::Kind::kInvalidValue,
              "quantize must be int8 or int4, but is " + std::string(*name));
}

llm::WantedFormats ToFormats(OptionalName dtype, OptionalName kv_dtype, OptionalName quantize) {
  const bool mixed = dtype == kMixed;
  return {ToDataType(mixed ? "float32" : dtype), ToDataType(kv_dtype), ToQuantization(quantize),
          mixed};
}

void CheckLoadable(std::size_t weights, std::size_t stored_bytes, nb::handle device,
                   std::size_t ranks, OptionalName dtype, OptionalName kv_dtype,
                   OptionalName quantize) {
  const int ranks_on_host = ccl::LaunchedSize() > 1 ? ccl::LaunchedLocalSize() : 0;
  llm::CheckLoadable({weights, stored_bytes}, ParseDevice(device), ranks,
                     static_cast<std::size_t>(ranks_on_host), ToFormats(dtype, kv_dtype, quantize));
}

void Construct(llm::ModelRunner* self, nb::handle stack, const nb::dict& tensors, nb::handle device,
               std::size_t ranks, OptionalName dtype, OptionalName kv_dtype, OptionalName quantize,
               std::size_t stages) {
  const llm::StackSpec spec = ToStackSpec(stack);
  const llm::StoredTensors stored = ToStoredTensors(tensors);
  const rt::Device first = ParseDevice(device);
  const llm::WantedFormats formats = ToFormats(dtype, kv_dtype, quantize);
  const ReleasedGil released;
  Interruptibly([&] {
    new (self) llm::ModelRunner(spec, stored, first, {ranks, stages}, formats, RaiseOnSignal);
  });
}

double BitsPerWeight(const llm::ModelRunner& self) {
  const llm::Footprint& footprint = self.footprint();
  return 8.0 * static_cast<double>(footprint.matrix_bytes) /
         static_cast<double>(footprint.matrix_elements);
}

nb::bytes Agree(llm::ModelRunner& self, const nb::bytes& data) {
  std::string bytes(data.c_str(), data.size());
  {
    const ReleasedGil released;
    Interruptibly([&] { bytes = self.Agree(std::move(bytes)); });
  }
  return nb::bytes(bytes.data(), bytes.size());
}

auto StopProfile(llm::ModelRunner& self) {
  std::vector<std::tuple<std::string_view, std::size_t, double>> rows;
  for (const auto& [name, spent] : self.StopProfile())
    rows.emplace_back(name, spent.calls, spent.time.count());
  return rows;
}

}  // namespace

void BindModelRunner(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<llm::ModelRunner>(module, "ModelRunner")
      .def("__init__", Construct, "stack"_a, "tensors"_a, "device"_a, "ranks"_a, "dtype"_a.none(),
           "kv_dtype"_a = nb::none(), "quantize"_a = nb::none(), "stages"_a = 1)
      .def_static(
          "check_ranks",
          [](nb::handle stack, std::size_t ranks, std::size_t stages) {
            llm::CheckLayout(ToStackSpec(stack), {ranks, stages});
          },
          "stack"_a, "ranks"_a, "stages"_a)
      .def_static("check_loadable", CheckLoadable, "weights"_a, "stored_bytes"_a, "device"_a,
                  "ranks"_a, "dtype"_a.none(), "kv_dtype"_a.none(), "quantize"_a.none())
      .def_static(
          "require_host_memory",
          [](std::size_t size, const std::string& who_needs, const std::string& advice) {
            llm::RequireHostMemory({who_needs.c_str(), advice.c_str()}, size, nullptr);
          },
          "size"_a, "who_needs"_a, "advice"_a)
      .def_static("job_size", ccl::LaunchedSize)
      .def_static("job_rank", JobRank, WithoutGil())
      .def_static(
          "share_with_job",
          [](std::string text) {
            Interruptibly([&] { text = llm::ShareWithJob(std::move(text)); });
            return text;
          },
          "text"_a, WithoutGil())
      .def_prop_ro("dtype",
                   [](const llm::ModelRunner& self) {
                     const llm::Formats& formats = self.formats();
                     return formats.mixed ? kMixed : rt::StringFromDataType(formats.activations);
                   })
      .def_prop_ro(
          "kv_dtype",
          [](const llm::ModelRunner& self) { return rt::StringFromDataType(self.formats().cache); })
      .def_prop_ro("weight_bytes",
                   [](const llm::ModelRunner& self) { return self.footprint().bytes; })
      .def_prop_ro("bytes_per_token",
                   [](const llm::ModelRunner& self) { return self.footprint().bytes_per_token; })
      .def_prop_ro("bits_per_weight", BitsPerWeight)
      .def("start_profile", &llm::ModelRunner::StartProfile, WithoutGil())
      .def("stop_profile", StopProfile, WithoutGil())
      .def_prop_ro("spans_processes", &llm::ModelRunner::SpansProcesses)
      .def("agree", Agree, "data"_a);
}

}  // namespace infini::python
