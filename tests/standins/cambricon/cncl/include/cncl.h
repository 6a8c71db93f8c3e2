// The part of CNCL 1.25 that the backend uses. Names, values and argument order are the vendor's.
#pragma once

#include <cnrt.h>

extern "C" {

enum cnclResult_t {
  CNCL_RET_SUCCESS = 0x00,
  CNCL_RET_ERR_INTERNAL = 0x01,
  CNCL_RET_ERR_UNSUPPORTED = 0x11,
  CNCL_RET_ERR_NULL_POINTER = 0x21,
  CNCL_RET_ERR_INIT = 0x51,
  CNCL_RET_ERR_REINIT = 0x71,
  CNCL_RET_ERR_SYSTEM = 0x02,
  CNCL_RET_ERR_SYS_MALLOC = 0x12,
  CNCL_RET_ERR_SYS_SOCKET = 0x22,
  CNCL_RET_ERR_SYS_IBV = 0x32,
  CNCL_RET_ERR_MLU_RUNTIME = 0x03,
  CNCL_RET_ERR_CNRT_MALLOC = 0x33,
  CNCL_RET_ASYNC_IN_PROGRESS = 0x06,
  CNCL_RET_ASYNC_ERROR = 0x16,
  CNCL_RET_ERR_ARGUMENTS = 0x07,
  CNCL_RET_ERR_MLU_ALLOCATE = 0x08,
};

enum cnclDataType_t {
  cnclInvalid = 0x00,
  cnclFloat16 = 0x10,
  cnclBfloat16,
  cnclFloat32,
  cnclInt8 = 0x20,
  cnclInt16,
  cnclInt32,
  cnclInt64,
  cnclUint8 = 0x30,
  cnclUint16,
  cnclUint32,
  cnclUint64,
};

enum cnclReduceOp_t { cnclSum, cnclProd, cnclMax, cnclMin };

struct cnclCliqueId {
  char data[128];
  uint64_t hash;
};

typedef struct cnclComm* cnclComm_t;

const char* cnclGetErrorStr(cnclResult_t result);
cnclResult_t cnclGetCommAsyncError(cnclComm_t comm);

cnclResult_t cnclGetCliqueId(cnclCliqueId* id);
cnclResult_t cnclInitComms(cnclComm_t* comms, int count, const int* devices, const int* ranks,
                           int size, cnclCliqueId* id);
cnclResult_t cnclDestroyComms(cnclComm_t* comms, int count);
cnclResult_t cnclAbortComm(cnclComm_t comm);

cnclResult_t cnclAllReduce(const void* send, void* recv, size_t count, cnclDataType_t type,
                           cnclReduceOp_t op, cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclReduce(const void* send, void* recv, size_t count, cnclDataType_t type,
                        cnclReduceOp_t op, int root, cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclReduceScatter(const void* send, void* recv, size_t count, cnclDataType_t type,
                               cnclReduceOp_t op, cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclBroadcast(const void* send, void* recv, size_t count, cnclDataType_t type,
                           int root, cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclAllGather(const void* send, void* recv, size_t count, cnclDataType_t type,
                           cnclComm_t comm, cnrtQueue_t queue);
cnclResult_t cnclAlltoAll(const void* send, void* recv, size_t count, cnclDataType_t type,
                          cnclComm_t comm, cnrtQueue_t queue);

cnclResult_t cnclSend(void* buffer, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue);
cnclResult_t cnclRecv(void* buffer, size_t count, cnclDataType_t type, int peer, cnclComm_t comm,
                      cnrtQueue_t queue);
cnclResult_t cnclGroupStart();
cnclResult_t cnclGroupEnd();
}
