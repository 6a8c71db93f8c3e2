#pragma once

#include <stddef.h>

#include "infini/export.h"
#include "infiniccl/data_type.h"
#include "infiniccl/return_status.h"

#ifdef __cplusplus
extern "C" {
#endif

// One rank of a group. It takes one call, or one group of calls, at a time.
typedef void* infinicclComm_t;

#define INFINICCL_UNIQUE_ID_BYTES 4608

// Names a group that is about to be made. Its bytes may be copied to other processes.
typedef struct {
  char internal[INFINICCL_UNIQUE_ID_BYTES];
} infinicclUniqueId;

// Starts the job: the processes that `mpirun` launched together, or else this one alone. MPI may be
// up already. Both arguments may be null. Any call that needs the job starts it too.
INFINI_EXPORT infinicclResult_t infinicclInit(int* argc, char*** argv);

// Waits for the job's other processes and finalises MPI, unless the program started MPI itself.
INFINI_EXPORT infinicclResult_t infinicclFinalize(void);

// This process's rank in the job, and the job's size.
INFINI_EXPORT infinicclResult_t infinicclGetRank(int* rank);
INFINI_EXPORT infinicclResult_t infinicclGetSize(int* size);

// Makes an id for one group on the calling thread's current platform.
INFINI_EXPORT infinicclResult_t infinicclGetUniqueId(infinicclUniqueId* id);

// Joins the group that `id` names, on the current device, and waits for its other ranks.
INFINI_EXPORT infinicclResult_t infinicclCommInitRank(infinicclComm_t* comm, int nranks,
                                                      infinicclUniqueId id, int rank);

// Makes a group of `ndev` ranks in this process, on the calling thread's current platform.
// `comm[i]` becomes rank i, on device `devlist[i]`, or on device i if `devlist` is null.
//
// In a job of `ndev` > 1 processes, each calls it and gets one handle, which spans the job. It
// then selects device `devlist[i]`, or i, where i is the process's rank on its host.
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

INFINI_EXPORT infinicclResult_t infinicclCommCount(infinicclComm_t comm, int* count);
INFINI_EXPORT infinicclResult_t infinicclCommUserRank(infinicclComm_t comm, int* rank);

// Calls between these two are only noted, and then all run together at the outermost `GroupEnd`.
// One thread can so drive several ranks, or pair sends with receives. If one call is refused,
// none runs.
INFINI_EXPORT infinicclResult_t infinicclGroupStart(void);
INFINI_EXPORT infinicclResult_t infinicclGroupEnd(void);

// Counts are in elements. In every collective `sendbuff` may be `recvbuff`; where one of them holds
// a block per rank, the other may also be this rank's block of it.

// Every rank gets the elementwise reduction.
INFINI_EXPORT infinicclResult_t infinicclAllReduce(const void* sendbuff, void* recvbuff,
                                                   size_t count, infinicclDataType_t datatype,
                                                   infinicclRedOp_t op, infinicclComm_t comm,
                                                   void* stream);

// Only `root` gets it; `recvbuff` may be null elsewhere.
INFINI_EXPORT infinicclResult_t infinicclReduce(const void* sendbuff, void* recvbuff, size_t count,
                                                infinicclDataType_t datatype, infinicclRedOp_t op,
                                                int root, infinicclComm_t comm, void* stream);

// Reduces a block of `recvcount` elements per rank; rank r gets block r.
INFINI_EXPORT infinicclResult_t infinicclReduceScatter(const void* sendbuff, void* recvbuff,
                                                       size_t recvcount,
                                                       infinicclDataType_t datatype,
                                                       infinicclRedOp_t op, infinicclComm_t comm,
                                                       void* stream);

// Every rank gets the data of `root`; `sendbuff` may be null elsewhere.
INFINI_EXPORT infinicclResult_t infinicclBroadcast(const void* sendbuff, void* recvbuff,
                                                   size_t count, infinicclDataType_t datatype,
                                                   int root, infinicclComm_t comm, void* stream);
INFINI_EXPORT infinicclResult_t infinicclBcast(void* buff, size_t count,
                                               infinicclDataType_t datatype, int root,
                                               infinicclComm_t comm, void* stream);

// Every rank gets `count` elements from each, in rank order.
INFINI_EXPORT infinicclResult_t infinicclAllGather(const void* sendbuff, void* recvbuff,
                                                   size_t count, infinicclDataType_t datatype,
                                                   infinicclComm_t comm, void* stream);

// Only `root` gets them; `recvbuff` may be null elsewhere.
INFINI_EXPORT infinicclResult_t infinicclGather(const void* sendbuff, void* recvbuff, size_t count,
                                                infinicclDataType_t datatype, int root,
                                                infinicclComm_t comm, void* stream);

// Rank r gets block r, of `count` elements, from `root`; `sendbuff` may be null elsewhere.
INFINI_EXPORT infinicclResult_t infinicclScatter(const void* sendbuff, void* recvbuff, size_t count,
                                                 infinicclDataType_t datatype, int root,
                                                 infinicclComm_t comm, void* stream);

// Block j of rank i, of `count` elements, becomes block i of rank j.
INFINI_EXPORT infinicclResult_t infinicclAllToAll(const void* sendbuff, void* recvbuff,
                                                  size_t count, infinicclDataType_t datatype,
                                                  infinicclComm_t comm, void* stream);

// Completes once every rank has called it.
INFINI_EXPORT infinicclResult_t infinicclBarrier(infinicclComm_t comm, void* stream);

// Untagged and in order. A send waits for its receive, so put an exchange in a group.
INFINI_EXPORT infinicclResult_t infinicclSend(const void* sendbuff, size_t count,
                                              infinicclDataType_t datatype, int peer,
                                              infinicclComm_t comm, void* stream);
INFINI_EXPORT infinicclResult_t infinicclRecv(void* recvbuff, size_t count,
                                              infinicclDataType_t datatype, int peer,
                                              infinicclComm_t comm, void* stream);

#ifdef __cplusplus
}
#endif
