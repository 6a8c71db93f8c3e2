// CUDA's runtime without a vendor's names. Each function throws a `standin::Refusal` with CUDA's
// code; sdk/runtime.cc.in wraps them for each vendor.
#pragma once

#include <string_view>

#include "standin/gpu.h"

namespace standin::gpu {

inline constexpr int kInvalidValue = 1;
inline constexpr int kOutOfMemory = 2;
inline constexpr int kInvalidConfiguration = 9;
inline constexpr int kNoDevice = 100;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kInvalidHandle = 400;
inline constexpr int kIllegalState = 401;
inline constexpr int kNotReady = 600;
inline constexpr int kLaunchOutOfResources = 701;
inline constexpr int kLaunchFailure = 719;
inline constexpr int kCaptureUnsupported = 900;
inline constexpr int kCaptureInvalidated = 901;
inline constexpr int kCaptureUnjoined = 904;
inline constexpr int kCaptureIsolation = 905;
inline constexpr int kCaptureImplicit = 906;
inline constexpr int kCapturedEvent = 907;
inline constexpr int kCaptureWrongThread = 908;

// `standin::Call`, which also keeps a failure as this thread's last error.
int RuntimeCall(const char* name, const Work& body);
int LastError(bool clear);
// With the rule that was broken, if this thread's latest failure had that code.
const char* ErrorText(int code);

// 0 if the environment has `variable`, empty or as -1.
int VisibleDevices(const char* variable);
void SetDevice(int device);
void SynchronizeDevice(int device);
// Null for all but the two calls of CUDA's driver that tell whether a device is open.
void* DriverFunction(std::string_view name);

void* AllocateMemory(Space space, std::size_t size);
void FreeMemory(Space space, void* address);
void* AllocateInStream(std::size_t size, void* stream);
void FreeInStream(void* address, void* stream);
// `kind` is a cudaMemcpyKind.
void Copy(void* to, const void* from, std::size_t size, int kind);
void CopyInStream(void* to, const void* from, std::size_t size, int kind, void* stream);
void Fill(void* to, int value, std::size_t size, void* stream);

void* CreateStream(unsigned flags);
void DestroyStream(void* stream);
void SynchronizeStream(void* stream);

void* CreateEvent(unsigned flags);
void DestroyEvent(void* event);
void RecordEvent(void* event, void* stream);
void WaitForEvent(void* stream, void* event);
void SynchronizeEvent(void* event);
void QueryEvent(void* event);
float MillisecondsBetween(void* start, void* end);

// `mode` is a cudaStreamCaptureMode, and the status a cudaStreamCaptureStatus.
void BeginCapture(void* stream, int mode);
void* EndCapture(void* stream);
int CaptureStatus(void* stream);
int ExchangeCaptureMode(int mode);
void* InstantiateGraph(void* graph);
void LaunchGraph(void* executable, void* stream);
void DestroyGraph(void* graph);
void DestroyExecutable(void* executable);

// For the current device.
void AllowSharedMemory(const void* kernel, int bytes, int most);
int AllowedSharedMemory(const void* kernel, int unless_set);

}  // namespace standin::gpu
