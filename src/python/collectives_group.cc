// Waiting for other ranks, at once or at the end of a group.

#include <utility>

#include "ccl/submit.h"
#include "python/collectives.h"
#include "python/signals.h"

namespace infini::python {
namespace {

thread_local int group_depth = 0;
// A list. Not an `nb::object`, since a thread ends without the GIL.
thread_local nb::handle kept;

struct Group {};

void Enter(Group& /*self*/) {
  if (group_depth == 0) kept = nb::list().release();
  ++group_depth;
  ccl::StartGroup();
}

void Exit(Group& /*self*/, nb::handle type, nb::handle /*error*/, nb::handle /*traceback*/) {
  if (group_depth == 0) FailValue("a group must end on the thread that started it");
  const nb::object keeper = nb::steal(--group_depth == 0 ? std::exchange(kept, {}) : nb::handle());
  if (!type.is_none()) ccl::CancelGroup(infinicclInvalidUsage);
  try {
    const InterruptibleWait wait;
    ccl::EndGroup();
  } catch (const ccl::CommError&) {
    // Otherwise the exception that cancelled the group says more.
    if (type.is_none()) throw;
  }
}

}  // namespace

InterruptibleWait::InterruptibleWait()
    : previous_(std::exchange(rt::CurrentInterruptCheck(), RaiseOnSignal)) {}

bool IsGroupOpen() { return group_depth > 0; }

void KeepForGroup(nb::handle object) { nb::borrow<nb::list>(kept).append(object); }

void BindGroup(nb::module_& module) {
  nb::class_<Group>(module, "group", nb::is_final(),
                    "Calls inside `with group():` are noted, and all run together at its end.\n\n"
                    "One thread can so drive several ranks, or pair sends with receives. If a call "
                    "is refused or an exception leaves the block, none runs.")
      .def(nb::init<>())
      .def("__enter__", Enter)
      .def("__exit__", Exit, nb::arg().none(), nb::arg().none(), nb::arg().none())
      .attr("__module__") = "infini.ccl";
}

}  // namespace infini::python
