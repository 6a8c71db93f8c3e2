#pragma once

#include <stddef.h>

#include "infini/export.h"
#include "infiniccl/data_type.h"
#include "infiniccl/return_status.h"

#ifdef __cplusplus
extern "C" {
#endif

// One rank of a group. It runs one collective at a time, on a thread of its own.
typedef void* infinicclComm_t;

// Makes a group of `ndev` ranks in this process, on the calling thread's current platform.
// `comm[i]` becomes rank i, on device `devlist[i]`, or on device i if `devlist` is null.
INFINI_EXPORT infinicclResult_t infinicclCommInitAll(infinicclComm_t* comm, int ndev,
                                                     const int* devlist);

// Releases a rank that is in no call. Ranks that wait for it, now or later, get an error.
INFINI_EXPORT infinicclResult_t infinicclCommDestroy(infinicclComm_t comm);

// Releases a rank, from any thread and at any time. A call of its own that is waiting ends with an
// error too.
INFINI_EXPORT infinicclResult_t infinicclCommAbort(infinicclComm_t comm);

// Why the latest failed call on `comm` failed; for a null or released `comm`, why this thread's
// did. Empty if none has. The text lasts until this thread asks again.
INFINI_EXPORT const char* infinicclGetLastError(infinicclComm_t comm);

// Every rank gets the elementwise reduction of `count` elements. `sendbuff` may be `recvbuff`.
INFINI_EXPORT infinicclResult_t infinicclAllReduce(const void* sendbuff, void* recvbuff,
                                                   size_t count, infinicclDataType_t datatype,
                                                   infinicclRedOp_t op, infinicclComm_t comm,
                                                   void* stream);

// Every rank gets `count` elements from each, in rank order. `sendbuff` may be `recvbuff`, or this
// rank's block of it.
INFINI_EXPORT infinicclResult_t infinicclAllGather(const void* sendbuff, void* recvbuff,
                                                   size_t count, infinicclDataType_t datatype,
                                                   infinicclComm_t comm, void* stream);

#ifdef __cplusplus
}
#endif
