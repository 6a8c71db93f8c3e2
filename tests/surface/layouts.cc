// The numbers that the headers build into a user's binary. Changing one needs new SONAMEs.
#include <infini/ops.h>
#include <infini/ops/aten_class.h>
#include <infini/rt.h>
#include <infiniccl/infiniccl.h>

namespace {

namespace ops = infini::ops;
namespace rt = infini::rt;
namespace runtime = infini::rt::runtime;
using Kind = infini::Error::Kind;
using Type = rt::Device::Type;
using Capture = runtime::StreamCaptureMode;
using Field = ops::detail::FieldType;
using rt::DataType;

template <typename... Enumerators>
constexpr bool CountFromZero(Enumerators... enumerators) {
  int next = 0;
  return ((static_cast<int>(enumerators) == next++) && ...);
}

static_assert(CountFromZero(infinicclInt8, infinicclInt16, infinicclInt32, infinicclInt64,
                            infinicclUInt8, infinicclUInt16, infinicclUInt32, infinicclUInt64,
                            infinicclFloat16, infinicclBFloat16, infinicclFloat32,
                            infinicclFloat64));
static_assert(infinicclChar == 0 && infinicclInt == 2 && infinicclHalf == 8 &&
              infinicclFloat == 10 && infinicclDouble == 11);
static_assert(CountFromZero(infinicclSum, infinicclProd, infinicclMax, infinicclMin, infinicclAvg));
static_assert(CountFromZero(infinicclSuccess, infinicclUnhandledError, infinicclSystemError,
                            infinicclInternalError, infinicclInvalidArgument, infinicclInvalidUsage,
                            infinicclRemoteError, infinicclInProgress, infinicclNotSupported));
static_assert(sizeof(infinicclUniqueId) == 4608 && INFINICCL_UNIQUE_ID_BYTES == 4608);

static_assert(CountFromZero(Kind::kInvalidType, Kind::kInvalidValue, Kind::kNotSupported,
                            Kind::kOutOfMemory, Kind::kRuntime));
static_assert(CountFromZero(DataType::kInt8, DataType::kInt16, DataType::kInt32, DataType::kInt64,
                            DataType::kUInt8, DataType::kUInt16, DataType::kUInt32,
                            DataType::kUInt64, DataType::kFloat16, DataType::kBFloat16,
                            DataType::kFloat32, DataType::kFloat64, DataType::kBool));
static_assert(CountFromZero(Type::kCpu, Type::kNvidia, Type::kCambricon, Type::kAscend,
                            Type::kMetax, Type::kMoore, Type::kIluvatar, Type::kHygon, Type::kThead,
                            Type::kMars));
static_assert(CountFromZero(runtime::kSuccess, runtime::kErrorInvalidValue,
                            runtime::kErrorMemoryAllocation));
static_assert(runtime::kErrorNotReady == 600 && runtime::kErrorNotSupported == 801 &&
              runtime::kErrorUnknown == 999);
static_assert(CountFromZero(runtime::kMemcpyHostToHost, runtime::kMemcpyHostToDevice,
                            runtime::kMemcpyDeviceToHost, runtime::kMemcpyDeviceToDevice));
static_assert(CountFromZero(Capture::kStreamCaptureModeGlobal,
                            Capture::kStreamCaptureModeThreadLocal,
                            Capture::kStreamCaptureModeRelaxed));
static_assert(CountFromZero(runtime::kStreamDefault, runtime::kStreamNonBlocking));
static_assert(CountFromZero(Field::kTensor, Field::kTensorList, Field::kOptionalTensors,
                            Field::kInteger, Field::kIntegers, Field::kReal, Field::kReals,
                            Field::kScalar, Field::kNumber, Field::kFlag, Field::kFlags,
                            Field::kText, Field::kDataType));

static_assert(sizeof(rt::Device) == 8 && sizeof(rt::TensorView) == 152);
static_assert(sizeof(rt::Capabilities) == 40);
static_assert(sizeof(ops::Scalar) == 24 && sizeof(ops::Number) == 24);
static_assert(sizeof(ops::Handle) == 24 && sizeof(ops::Config) == 16 && sizeof(ops::Add) == 16);

}  // namespace
