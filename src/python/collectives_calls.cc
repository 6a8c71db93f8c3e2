// The collectives on tensors, which supply the counts and dtypes.
#include <array>
#include <optional>
#include <string_view>

#include "ccl/submit.h"
#include "python/collectives.h"
#include "python/tensor_import.h"
#include "python/values.h"

namespace infini::python {
namespace {

using ccl::Collective;
using nb::literals::operator""_a;

// Null for what a call does not take.
struct Arguments {
  nb::handle input{};
  nb::handle out{};
  nb::handle op{};
  nb::handle peer{};
  nb::handle stream{};
};

bool IsGiven(nb::handle value) { return value.is_valid() && !value.is_none(); }

ccl::Reduction ParseReduction(nb::handle op) {
  // In the order of `ccl::Reduction`.
  constexpr std::array<std::string_view, 5> kNames = {"sum", "prod", "max", "min", "avg"};
  if (!PyUnicode_Check(op.ptr())) FailType("op must be a string, but is ", TypeNameOf(op));
  const std::string_view name = Utf8Of(op);
  for (std::size_t i = 0; i < kNames.size(); ++i) {
    if (name == kNames[i]) return static_cast<ccl::Reduction>(i);
  }
  FailValue("op must be one of ", Join(kNames), ", but is '", name, "'");
}

// Fills in a call's buffers, count and dtype.
class Buffers {
 public:
  Buffers(const Communicator& communicator, ccl::Call& call, TensorImports& tensors)
      : communicator_(communicator), call_(call), signature_(call.signature), tensors_(tensors) {}

  void Bind(nb::handle input, nb::handle out) {
    const ccl::CollectiveTraits& traits = signature_.traits();
    const bool gives = signature_.Gives(communicator_.rank);
    const bool takes = signature_.Takes(communicator_.rank);
    const bool in_place =
        input.is_valid() && traits.scatters == traits.gathers && (!IsGiven(out) || out.is(input));
    if (in_place) {
      call_.send = call_.recv = Import(input, "input", takes, traits.scatters);
      return;
    }
    if (gives) call_.send = Import(input, "input", /*written=*/false, traits.scatters);
    if (takes) call_.recv = Import(out, "out", /*written=*/true, traits.gathers);
  }

 private:
  void* Import(nb::handle object, std::string_view name, bool written, bool block_per_rank) {
    rt::TensorView view;
    if (tensors_.Import(object, name, view) == Access::kReadOnly && written) FailReadOnly(name);
    CheckMemory(view, name);
    const std::size_t blocks = block_per_rank ? communicator_.size : 1;
    dtype_ ? CheckAgainstInput(view, blocks) : Describe(view, name, blocks);
    return view.data();
  }

  void CheckMemory(const rt::TensorView& view, std::string_view name) const {
    const rt::Device device = communicator_.device;
    // A CPU rank's index is only a label.
    const bool on_cpu = device.type() == rt::Device::Type::kCpu;
    if (on_cpu ? view.device().type() != device.type() : view.device() != device) {
      FailValue(name, " must be on ", device, ", like the communicator, but is on ", view.device());
    }
    if (!view.IsContiguous()) {
      FailValue(name, " must be contiguous, but has shape ", view.shape(), " and strides ",
                view.strides());
    }
  }

  void Describe(const rt::TensorView& view, std::string_view name, std::size_t blocks) {
    const bool is_bool = view.dtype() == rt::DataType::kBool;
    if (is_bool && signature_.traits().reduces) {
      FailType(name, " must hold numbers to be reduced, but is bool");
    }
    if (view.numel() % blocks != 0) {
      FailValue(name, " must have an equal block for each of ", blocks, " ranks, but has ",
                view.numel(), " elements");
    }
    dtype_ = view.dtype();
    signature_.dtype = is_bool ? rt::DataType::kUInt8 : view.dtype();
    signature_.count = view.numel() / blocks;
  }

  void CheckAgainstInput(const rt::TensorView& out, std::size_t blocks) const {
    if (out.dtype() != dtype_) {
      FailType("out must be ", dtype_.value_or(out.dtype()), ", like input, but is ", out.dtype());
    }
    if (out.numel() != signature_.count * blocks) {
      FailValue("out must have ", signature_.count * blocks, " elements, but has ", out.numel());
    }
  }

  const Communicator& communicator_;
  ccl::Call& call_;
  ccl::Signature& signature_;
  TensorImports& tensors_;
  std::optional<rt::DataType> dtype_;
};

void Submit(const Communicator& communicator, Collective collective, const Arguments& arguments) {
  // Another thread may release it once this one waits.
  infinicclComm_t handle = communicator.handle;
  if (handle == nullptr) {
    FailValue("the communicator must be live, but was released or has not joined its group");
  }
  ccl::Call call{.signature = {.collective = collective}, .concurrent = communicator.concurrent};
  ccl::Signature& signature = call.signature;
  if (arguments.op.is_valid()) signature.reduction = ParseReduction(arguments.op);
  if (arguments.peer.is_valid()) {
    signature.peer = static_cast<std::int32_t>(ParseInteger(
        arguments.peer, signature.IsMessage() ? "peer" : "root", 0, communicator.size - 1));
  }
  TensorImports tensors;
  if (collective != Collective::kBarrier) {
    Buffers(communicator, call, tensors).Bind(arguments.input, arguments.out);
  }
  call.stream = IsGiven(arguments.stream) ? ParsePointer(arguments.stream, "stream")
                                          : tensors.CurrentStream();
  if (IsGroupOpen()) {
    KeepForGroup(nb::find(communicator));
    KeepForGroup(tensors.Keeper());
    return ccl::Submit(handle, call);
  }
  tensors.PinStorages();
  const InterruptibleWait wait;
  ccl::Submit(handle, call);
}

void Run(const Communicator& communicator, Collective collective, const Arguments& arguments) {
  try {
    Submit(communicator, collective, arguments);
  } catch (...) {
    ccl::CancelGroup(infinicclInvalidArgument);
    throw;
  }
}

auto Reducing(Collective collective) {
  return [=](const Communicator& self, nb::handle input, nb::handle out, nb::handle op,
             nb::handle stream) {
    Run(self, collective, {.input = input, .out = out, .op = op, .stream = stream});
  };
}

auto Rooted(Collective collective) {
  return [=](const Communicator& self, nb::handle input, nb::handle out, nb::handle root,
             nb::handle stream) {
    Run(self, collective, {.input = input, .out = out, .peer = root, .stream = stream});
  };
}

auto Plain(Collective collective) {
  return [=](const Communicator& self, nb::handle input, nb::handle out, nb::handle stream) {
    Run(self, collective, {.input = input, .out = out, .stream = stream});
  };
}

void Reduce(const Communicator& self, nb::handle input, nb::handle out, nb::handle root,
            nb::handle op, nb::handle stream) {
  Run(self, Collective::kReduce, {input, out, op, root, stream});
}

void Send(const Communicator& self, nb::handle input, nb::handle peer, nb::handle stream) {
  Run(self, Collective::kSend, {.input = input, .peer = peer, .stream = stream});
}

void Recv(const Communicator& self, nb::handle out, nb::handle peer, nb::handle stream) {
  Run(self, Collective::kRecv, {.out = out, .peer = peer, .stream = stream});
}

void Barrier(const Communicator& self, nb::handle stream) {
  Run(self, Collective::kBarrier, {.stream = stream});
}

}  // namespace

void BindCalls(nb::class_<Communicator>& type) {
  const auto input = "input"_a.none();
  const auto out = "out"_a.none();
  const auto optional_out = "out"_a = nb::none();
  const auto op = "op"_a = "sum";
  const auto root = "root"_a.none();
  const auto peer = "peer"_a.none();
  const auto stream = "stream"_a = nb::none();
  const nb::kw_only named;
  type.def("all_reduce", Reducing(Collective::kAllReduce), input, optional_out, named, op, stream,
           "Every rank gets the elementwise reduction, in `out` or else in place.")
      .def("reduce", Reduce, input, optional_out, named, root, op, stream,
           "The root gets the elementwise reduction, in `out` or else in place.")
      .def("reduce_scatter", Reducing(Collective::kReduceScatter), input, out, named, op, stream,
           "`input` holds a block per rank; rank r gets the reduction of block r.")
      .def("broadcast", Rooted(Collective::kBroadcast), input, optional_out, named, root, stream,
           "Every rank gets the root's `input`, in `out` or else in place.")
      .def("all_gather", Plain(Collective::kAllGather), input, out, named, stream,
           "Every rank gets the `input` of each, in rank order.")
      .def("gather", Rooted(Collective::kGather), input, optional_out, named, root, stream,
           "The root gets the `input` of each rank, in rank order. Only it needs `out`.")
      .def("scatter", Rooted(Collective::kScatter), input, out, named, root, stream,
           "Rank r gets block r of the root's `input`, which may be None elsewhere.")
      .def("all_to_all", Plain(Collective::kAllToAll), input, optional_out, named, stream,
           "Block j of rank i becomes block i of rank j, in `out` or else in place.")
      .def("send", Send, input, peer, named, stream,
           "Waits for the peer's `recv`, so put an exchange in a `group()`.")
      .def("recv", Recv, out, peer, named, stream, "Receives the peer's next `send`.")
      .def("barrier", Barrier, named, stream, "Completes once every rank has called it.");
}

}  // namespace infini::python
