#include "ccl/guard.h"

#include <new>

#include "ccl/handles.h"
#include "runtime/fail.h"

namespace infini::ccl {
namespace {

infinicclResult_t ResultOf(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kInvalidType:
    case Error::Kind::kInvalidValue:
      return infinicclInvalidArgument;
    case Error::Kind::kNotSupported:
      return infinicclNotSupported;
    case Error::Kind::kOutOfMemory:
      return infinicclSystemError;
    case Error::Kind::kRuntime:
      break;
  }
  return infinicclUnhandledError;
}

}  // namespace

infinicclResult_t Report(const char* function, infinicclComm_t comm) noexcept {
  const auto report = [&](infinicclResult_t result, const char* reason) noexcept {
    try {
      SetLastError(comm, Concat(function, ": ", reason));
    } catch (const std::bad_alloc&) {
      return infinicclSystemError;
    }
    return result;
  };
  try {
    throw;
  } catch (const CommError& error) {
    return report(error.result(), error.what());
  } catch (const Error& error) {
    return report(ResultOf(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return report(infinicclSystemError, "out of memory");
  } catch (const std::exception& error) {
    return report(infinicclInternalError, error.what());
  } catch (...) {
    return report(infinicclInternalError, "unknown exception");
  }
}

}  // namespace infini::ccl
