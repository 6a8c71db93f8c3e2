#pragma once

#include "infini/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  infinicclSuccess = 0,
  infinicclUnhandledError = 1,  // The device or a vendor's library failed.
  infinicclSystemError = 2,     // Memory ran out, or a system call failed.
  infinicclInternalError = 3,
  infinicclInvalidArgument = 4,
  infinicclInvalidUsage = 5,  // For example, ranks that disagree about a call.
  infinicclRemoteError = 6,   // Another rank left, or did not come in time.
  infinicclInProgress = 7,
  infinicclNotSupported = 8,
  infinicclNumResults = 9,
} infinicclResult_t;

// A few fixed words for the code; `infinicclGetLastError` has the details.
INFINI_EXPORT const char* infinicclGetErrorString(infinicclResult_t result);

#ifdef __cplusplus
}
#endif
