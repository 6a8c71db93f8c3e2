// Making and releasing communicators.
#include "python/collectives.h"

#include <cstring>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "ccl/checks.h"
#include "ccl/connect.h"
#include "ccl/job.h"
#include "ccl/submit.h"
#include "python/bindings.h"
#include "python/tensor.h"
#include "python/values.h"
#include "runtime/registry.h"

namespace infini::python {
namespace {

using nb::literals::operator""_a;

constexpr int kMaxInt = std::numeric_limits<int>::max();

// Makes a device, and its platform, current for a scope.
class CurrentDevice {
 public:
  explicit CurrentDevice(rt::Device device)
      : guard_(rt::PlatformRuntime(device.type()), device.index()) {
    rt::set_runtime_device_type(device.type());
  }
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice() { rt::set_runtime_device_type(previous_); }

 private:
  rt::Device::Type previous_ = rt::runtime_device_type();
  rt::DeviceGuard guard_;
};

rt::Device ExistingDevice(nb::handle object) {
  const rt::Device device = ParseDevice(object);
  CheckDevice(device);
  return device;
}

ccl::Options ParseOptions(nb::handle timeout) {
  if (timeout.is_none()) return ccl::OptionsFromEnvironment();
  const double seconds = ParseReal(timeout, "timeout");
  const bool valid = seconds > 0;
  if (!valid) FailValue("timeout must be a number of seconds above 0, but is ", seconds);
  return {.timeout = std::chrono::duration<double>(seconds)};
}

infinicclUniqueId ParseId(nb::handle object) {
  if (!PyBytes_Check(object.ptr())) FailType("id must be bytes, but is ", TypeNameOf(object));
  const auto bytes = nb::borrow<nb::bytes>(object);
  infinicclUniqueId id{};
  if (bytes.size() != sizeof(id)) {
    FailValue("id must be the ", sizeof(id), " bytes from get_unique_id, but has ", bytes.size());
  }
  std::memcpy(&id, bytes.data(), sizeof(id));
  return id;
}

void Check(infinicclResult_t result) {
  if (result == infinicclSuccess) return;
  Fail(result == infinicclNotSupported ? Error::Kind::kNotSupported : Error::Kind::kRuntime,
       infinicclGetLastError(nullptr));
}

nb::object NewCommunicator(int rank, int size, rt::Device device, infinicclComm_t handle) {
  auto* communicator = new Communicator(rank, size, device);
  communicator->handle = handle;
  return nb::cast(communicator, nb::rv_policy::take_ownership);
}

nb::bytes GetUniqueId(nb::handle device) {
  const CurrentDevice current(ExistingDevice(device));
  const infinicclUniqueId id = ccl::MakeUniqueId();
  return nb::bytes(&id, sizeof(id));
}

nb::object InitRank(nb::handle size, nb::handle id, nb::handle rank, nb::handle device,
                    nb::handle timeout) {
  const auto ranks = static_cast<int>(ParseInteger(size, "size", 1, kMaxInt));
  nb::object object = NewCommunicator(static_cast<int>(ParseInteger(rank, "rank", 0, ranks - 1)),
                                      ranks, ExistingDevice(device), nullptr);
  auto& joining = nb::cast<Communicator&>(object);
  const CurrentDevice current(joining.device);
  auto join =
      ccl::PrepareJoin(&joining.handle, ranks, ParseId(id), joining.rank, ParseOptions(timeout));
  if (IsGroupOpen()) KeepForGroup(object);
  {
    const InterruptibleWait wait;
    ccl::RunOrNote(std::move(join));
  }
  return object;
}

// In a job of as many processes as there are devices, the one communicator spans the job.
nb::list Connect(rt::Device::Type platform, const std::vector<int>& indices, nb::handle timeout) {
  const ccl::Options options = ParseOptions(timeout);
  const auto size = static_cast<int>(indices.size());
  std::vector<infinicclComm_t> handles(size);
  const CurrentDevice current(platform);
  {
    const InterruptibleWait wait;
    handles.resize(ccl::ConnectAll(handles.data(), size, indices.data(), options));
  }
  const bool spans_job = std::ssize(handles) != size;
  nb::list communicators;
  for (infinicclComm_t handle : handles) {
    int rank = 0;
    Check(infinicclCommUserRank(handle, &rank));
    const int index =
        spans_job ? std::max(rt::PlatformRuntime(platform).CurrentDevice(), 0) : indices[rank];
    communicators.append(NewCommunicator(rank, size, {platform, index}, handle));
  }
  return communicators;
}

nb::list InitAll(nb::handle devices, nb::handle timeout) {
  if (!IsListOrTuple(devices)) {
    FailType("devices must be a list or tuple, but is ", TypeNameOf(devices));
  }
  const nb::tuple items = ItemsOf(devices);
  if (items.empty()) FailValue("devices must name a device for each rank, but is empty");
  const rt::Device first = ParseDevice(items[0]);
  std::vector<int> indices;
  for (const nb::handle item : items) {
    const rt::Device device = ExistingDevice(item);
    if (device.type() != first.type()) {
      FailValue("devices must be of one platform, but hold ", first, " and ", device);
    }
    indices.push_back(device.index());
  }
  return Connect(first.type(), indices, timeout);
}

nb::object InitJob(nb::handle platform, nb::handle timeout) {
  const rt::Device::Type type = ExistingDevice(platform).type();
  std::vector<int> indices;
  {
    const InterruptibleWait wait;
    indices.resize(ccl::StartJob().size);
  }
  std::iota(indices.begin(), indices.end(), 0);
  return Connect(type, indices, timeout)[0];
}

void Finalize() {
  const InterruptibleWait wait;
  ccl::StopJob();
}

void Destroy(Communicator& self) {
  if (self.handle != nullptr) Check(infinicclCommDestroy(self.handle));
  self.handle = nullptr;
}

void Abort(Communicator& self) {
  if (self.handle != nullptr) Check(infinicclCommAbort(std::exchange(self.handle, nullptr)));
}

void Exit(Communicator& self, nb::handle type, nb::handle /*error*/, nb::handle /*traceback*/) {
  type.is_none() ? Destroy(self) : Abort(self);
}

}  // namespace

Communicator::~Communicator() {
  if (handle != nullptr) infinicclCommDestroy(handle);
}

void BindCollectives(nb::module_& module) {
  const auto device = "device"_a = "cpu";
  const auto timeout = "timeout"_a = nb::none();
  module.def("get_unique_id", GetUniqueId, device,
             "Names a group that is about to be made. Pass the bytes to each of its ranks.");
  module.def("finalize", Finalize, "Waits for the job's other processes, and finalises MPI.");
  nb::class_<Communicator> type(module, "Communicator", nb::is_final(),
                                "One rank of a group. It takes one call at a time.");
  type.def_static("init_rank", InitRank, "size"_a.none(), "id"_a.none(), "rank"_a.none(),
                  nb::kw_only(), device, timeout,
                  "Joins the group that `id` names, and waits for its other ranks.")
      .def_static("init_all", InitAll, "devices"_a.none(), nb::kw_only(), timeout,
                  "Makes a group in this process, with a rank on each of the devices.")
      .def_static("init_job", InitJob, "platform"_a = "cpu", nb::kw_only(), timeout,
                  "Makes a group of the processes that `mpirun` started, or of this one alone.")
      .def_ro("rank", &Communicator::rank)
      .def_ro("size", &Communicator::size, "The number of ranks.")
      .def_prop_ro("device", [](const Communicator& self) { return self.device; })
      .def_rw("_concurrent", &Communicator::concurrent)
      .def("destroy", Destroy, "Releases a rank that is in no call. Releasing twice is harmless.")
      .def("abort", Abort, "Releases a rank, from any thread, and fails its group.")
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__", Exit, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .def("__repr__",
           [](const Communicator& self) {
             return nb::str("<Communicator: rank {} of {} on {}>")
                 .format(self.rank, self.size, self.device.ToString().c_str());
           })
      .attr("__module__") = "infini.ccl";
  BindCalls(type);
  BindGroup(module);
}

}  // namespace infini::python
