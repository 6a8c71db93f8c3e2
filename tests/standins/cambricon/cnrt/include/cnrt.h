// The part of CNRT 6.14 that the backend uses. Names, values and argument order are the vendor's;
// the structs have only the members that are read.
#pragma once

#include <stddef.h>
#include <stdint.h>

extern "C" {

enum cnrtRet_t {
  cnrtSuccess = 0,
  cnrtErrorNotReady = 1,
  cnrtErrorNoDevice = 100004,
  cnrtErrorDeviceInvalid = 100005,
  cnrtErrorArgsInvalid = 100006,
  cnrtErrorSysNoMem = 100010,
  cnrtErrorInvalidResourceHandle = 100014,
  cnrtErrorIllegalState = 100015,
  cnrtErrorNotSupport = 100050,
  cnrtErrorQueue = 100060,
  cnrtErrorNoMem = 100100,
  cnrtErrorQueueCaptureUnsupported = 100360,
  cnrtErrorQueueCaptureInvalidated = 100361,
  cnrtErrorQueueCaptureWrongThread = 100362,
  cnrtErrorDevice = 632006,
  cnrtErrorMemcpyDirectionInvalid = 632013,
  cnrtErrorBusy = 632014,
  cnrtErrorCndrvFuncCall = 632015,
  cnrtErrorUnknown = 999991,
};

enum cnrtMemTransDir_t {
  cnrtMemcpyHostToDev,
  cnrtMemcpyDevToDev,
  cnrtMemcpyDevToHost,
  cnrtMemcpyHostToHost,
  cnrtMemcpyPeerToPeer,
  cnrtMemcpyNoDirection,
};

enum cnrtMemType_t { cnrtMemTypeUnregistered, cnrtMemTypeHost, cnrtMemTypeDevice };

enum cnrtNotifierFlags_t { CNRT_NOTIFIER_DEFAULT = 0, CNRT_NOTIFIER_DISABLE_TIMING_ALL = 4 };

enum cnrtQueueCaptureStatus_t {
  cnrtQueueCaptureStatusNone,
  cnrtQueueCaptureStatusActive,
  cnrtQueueCaptureStatusInvalidated,
};

enum cnrtQueueCaptureMode_t {
  cnrtQueueCaptureModeGlobal,
  cnrtQueueCaptureModeThreadLocal,
  cnrtQueueCaptureModeRelaxed,
};

struct cnrtPointerAttributes_t {
  cnrtMemType_t type;
  int device;
};

struct cnrtDeviceProp_t {
  char name[256];
  int BF16ComputingSupported;
};

typedef struct CNqueue_st* cnrtQueue_t;
typedef struct CNnotifier_st* cnrtNotifier_t;
typedef struct CNtaskTopo_st* cnrtTaskTopo_t;
typedef struct CNtaskTopoNode_st* cnrtTaskTopoNode_t;
typedef struct CNtaskTopoEntity_st* cnrtTaskTopoEntity_t;

#define cnrtQueueLegacy ((cnrtQueue_t)2)

cnrtRet_t cnrtGetLibVersion(int* major, int* minor, int* patch);
const char* cnrtGetErrorName(cnrtRet_t error);
const char* cnrtGetErrorStr(cnrtRet_t error);
cnrtRet_t cnrtGetLastError();

cnrtRet_t cnrtGetDeviceCount(unsigned int* count);
cnrtRet_t cnrtGetDeviceProperties(cnrtDeviceProp_t* properties, int device);
cnrtRet_t cnrtGetPeerAccessibility(unsigned int* can_access, int device, int peer);
cnrtRet_t cnrtGetDevice(int* device);
cnrtRet_t cnrtSetDevice(int device);
cnrtRet_t cnrtSyncDevice();

cnrtRet_t cnrtMalloc(void** ptr, size_t bytes);
cnrtRet_t cnrtHostMalloc(void** ptr, size_t bytes);
cnrtRet_t cnrtFree(void* ptr);
cnrtRet_t cnrtFreeHost(void* ptr);
cnrtRet_t cnrtMemGetInfo(size_t* free, size_t* total);
cnrtRet_t cnrtPointerGetAttributes(cnrtPointerAttributes_t* attributes, const void* ptr);
cnrtRet_t cnrtMemcpy(void* dst, void* src, size_t bytes, cnrtMemTransDir_t direction);
cnrtRet_t cnrtMemcpyAsync_V3(void* dst, void* src, size_t bytes, cnrtQueue_t queue,
                             cnrtMemTransDir_t direction);
cnrtRet_t cnrtMemcpyPeer(void* dst, int dst_device, void* src, int src_device, size_t bytes);
cnrtRet_t cnrtMemset(void* ptr, int value, size_t bytes);
cnrtRet_t cnrtMemsetAsync(void* ptr, int value, size_t bytes, cnrtQueue_t queue);

cnrtRet_t cnrtQueueCreate(cnrtQueue_t* queue);
cnrtRet_t cnrtQueueDestroy(cnrtQueue_t queue);
cnrtRet_t cnrtQueueSync(cnrtQueue_t queue);
cnrtRet_t cnrtQueueWaitNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue, unsigned int flag);

cnrtRet_t cnrtNotifierCreateWithFlags(cnrtNotifier_t* notifier, unsigned int flags);
cnrtRet_t cnrtNotifierDestroy(cnrtNotifier_t notifier);
cnrtRet_t cnrtPlaceNotifier(cnrtNotifier_t notifier, cnrtQueue_t queue);
cnrtRet_t cnrtQueryNotifier(cnrtNotifier_t notifier);
cnrtRet_t cnrtWaitNotifier(cnrtNotifier_t notifier);
cnrtRet_t cnrtNotifierElapsedTime(cnrtNotifier_t start, cnrtNotifier_t end, float* ms);

cnrtRet_t cnrtQueueBeginCapture(cnrtQueue_t queue, cnrtQueueCaptureMode_t mode);
cnrtRet_t cnrtQueueEndCapture(cnrtQueue_t queue, cnrtTaskTopo_t* topo);
cnrtRet_t cnrtQueueIsCapturing(cnrtQueue_t queue, cnrtQueueCaptureStatus_t* status);
cnrtRet_t cnrtTaskTopoInstantiate(cnrtTaskTopoEntity_t* entity, cnrtTaskTopo_t topo,
                                  cnrtTaskTopoNode_t* error_node, char* log, size_t log_size);
cnrtRet_t cnrtTaskTopoEntityInvoke(cnrtTaskTopoEntity_t entity, cnrtQueue_t queue);
cnrtRet_t cnrtTaskTopoDestroy(cnrtTaskTopo_t topo);
cnrtRet_t cnrtTaskTopoEntityDestroy(cnrtTaskTopoEntity_t entity);
}
