#include <array>
#include <cstdint>
#include <cstring>

#include "runtime/launch.h"
#include "runtime/separate_scratch.h"
#include "support.h"

namespace infini::test {
namespace {

using rt::Device;
using namespace rt::runtime;
using Code = rt::runtime::Error;
using Cpu = rt::Runtime<Device::Type::kCpu>;
using Kind = infini::Error::Kind;

// No build has a backend for it.
constexpr Device::Type kAbsent = Device::Type::kMars;

testing::AssertionResult Fails(Code result, Code expected, std::string_view part) {
  if (result == expected) return Contains(GetLastErrorMessage(), part);
  return testing::AssertionFailure() << "code " << result << ": " << GetLastErrorMessage();
}

bool IsAligned(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer) % 64 == 0; }

class Runtime : public testing::Test {
  void SetUp() override { rt::set_runtime_device_type(Device::Type::kCpu); }
};

TEST_F(Runtime, AllocatesSetsAndCopies) {
  void* device = nullptr;
  void* host = nullptr;
  ASSERT_EQ(Malloc(&device, 5), kSuccess);
  ASSERT_EQ(MallocHost(&host, 5), kSuccess);
  EXPECT_TRUE(IsAligned(device));
  EXPECT_EQ(Memcpy(device, "abcd", 5, kMemcpyHostToDevice), kSuccess);
  EXPECT_EQ(Memset(device, 'x', 2), kSuccess);
  EXPECT_EQ(Memcpy(host, device, 5, kMemcpyDeviceToHost), kSuccess);
  EXPECT_EQ(DeviceSynchronize(), kSuccess);
  EXPECT_STREQ(static_cast<char*>(host), "xxcd");
  EXPECT_EQ(Free(device), kSuccess);
  EXPECT_EQ(FreeHost(host), kSuccess);
}

TEST_F(Runtime, RunsTheAsynchronousCallsInStreamOrder) {
  Stream stream = nullptr;
  void* device = nullptr;
  std::array<char, 5> host{};
  ASSERT_EQ(StreamCreate(&stream), kSuccess);
  ASSERT_EQ(MallocAsync(&device, 5, stream), kSuccess);
  EXPECT_EQ(MemcpyAsync(device, "abcd", 5, kMemcpyHostToDevice, stream), kSuccess);
  EXPECT_EQ(MemsetAsync(device, 'y', 3, stream), kSuccess);
  EXPECT_EQ(MemcpyAsync(host.data(), device, 5, kMemcpyDeviceToHost, stream), kSuccess);
  EXPECT_EQ(FreeAsync(device, stream), kSuccess);
  EXPECT_EQ(StreamSynchronize(stream), kSuccess);
  EXPECT_STREQ(host.data(), "yyyd");
  EXPECT_EQ(StreamDestroy(stream), kSuccess);
}

TEST_F(Runtime, StreamFlagsAreChecked) {
  Stream stream = nullptr;
  ASSERT_EQ(StreamCreateWithFlags(&stream, kStreamNonBlocking), kSuccess);
  EXPECT_EQ(StreamDestroy(stream), kSuccess);
  EXPECT_TRUE(Fails(StreamCreateWithFlags(&stream, 2), kErrorInvalidValue, "flags must be"));
  EXPECT_EQ(stream, nullptr);
}

TEST_F(Runtime, EventsMeasureTheTimeBetweenThem) {
  Event start = nullptr;
  Event end = nullptr;
  float ms = 0;
  ASSERT_EQ(EventCreate(&start), kSuccess);
  ASSERT_EQ(EventCreateWithFlags(&end, 0), kSuccess);
  EXPECT_EQ(EventRecord(start, nullptr), kSuccess);
  EXPECT_TRUE(Fails(EventElapsedTime(&ms, start, end), kErrorInvalidValue, "end must have been"));
  std::this_thread::sleep_for(std::chrono::milliseconds(3));
  EXPECT_EQ(EventRecord(end, nullptr), kSuccess);
  EXPECT_EQ(StreamWaitEvent(nullptr, end, 0), kSuccess);
  EXPECT_EQ(EventSynchronize(end), kSuccess);
  EXPECT_EQ(EventQuery(end), kSuccess);
  EXPECT_EQ(EventElapsedTime(&ms, start, end), kSuccess);
  EXPECT_GE(ms, 3);
  EXPECT_EQ(EventDestroy(start), kSuccess);
  EXPECT_EQ(EventDestroy(end), kSuccess);
}

TEST_F(Runtime, EmptyRequestsNeedNoMemory) {
  int marker = 0;
  void* memory = &marker;
  EXPECT_EQ(Malloc(&memory, 0), kSuccess);
  EXPECT_EQ(memory, nullptr);
  EXPECT_EQ(Memcpy(nullptr, nullptr, 0, kMemcpyHostToHost), kSuccess);
  EXPECT_EQ(Memset(nullptr, 0, 0), kSuccess);
  EXPECT_EQ(Free(nullptr), kSuccess);
}

TEST_F(Runtime, FailuresGiveACodeAndAMessage) {
  char byte = 0;
  void* memory = &byte;
  EXPECT_TRUE(Fails(Malloc(&memory, SIZE_MAX / 2), kErrorMemoryAllocation, "cannot allocate"));
  EXPECT_EQ(memory, nullptr);
  EXPECT_TRUE(Fails(Malloc(nullptr, 1), kErrorInvalidValue, "Malloc: ptr must not be null"));
  EXPECT_TRUE(Fails(Memcpy(&byte, nullptr, 1, kMemcpyHostToHost), kErrorInvalidValue, "src"));
  EXPECT_TRUE(Fails(Memcpy(&byte, "a", 1, MemcpyKind{9}), kErrorInvalidValue, "but is 9"));
  EXPECT_TRUE(Fails(SetDevice(-1), kErrorInvalidValue, "but is -1"));
  EXPECT_TRUE(Fails(StreamDestroy(nullptr), kErrorInvalidValue, "stream"));
  EXPECT_TRUE(Fails(EventQuery(nullptr), kErrorInvalidValue, "event"));
  EXPECT_TRUE(Fails(StreamBeginCapture(nullptr, StreamCaptureMode::kStreamCaptureModeGlobal),
                    kErrorNotSupported, "graph"));
  EXPECT_EQ(byte, 0);
}

TEST_F(Runtime, EachThreadHasItsOwnDevice) {
  int device = -1;
  OnThreads(1, [&](int /*index*/) {
    EXPECT_EQ(Cpu::SetDevice(5), Cpu::kSuccess);
    EXPECT_EQ(Cpu::GetDevice(&device), Cpu::kSuccess);
  });
  EXPECT_EQ(device, 5);
  EXPECT_EQ(GetDevice(&device), kSuccess);
  EXPECT_EQ(device, 0);
}

TEST_F(Runtime, DescribesTheCpu) {
  int count = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  EXPECT_EQ(Cpu::GetDeviceCount(&count), Cpu::kSuccess);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(Cpu::MemGetInfo(&free, &total), Cpu::kSuccess);
  EXPECT_GT(free, 0);
  EXPECT_GE(total, free);
  const rt::Capabilities capabilities = rt::GetCapabilities(Device::Type::kCpu);
  EXPECT_EQ(capabilities.dtypes.size(), 13);
  EXPECT_GT(capabilities.kv_block_size, 0);
  EXPECT_FALSE(capabilities.graphs);
}

TEST_F(Runtime, AnAbsentPlatformIsRefusedAndTheCurrentOneStays) {
  int count = 0;
  EXPECT_TRUE(Refuses("mars is not built in", [] { rt::set_runtime_device_type(kAbsent); }));
  EXPECT_TRUE(Refuses("mars is not built in", [] { rt::GetCapabilities(kAbsent); }));
  EXPECT_TRUE(Fails(rt::Runtime<kAbsent>::GetDeviceCount(&count), kErrorInvalidValue, "mars"));
  EXPECT_EQ(rt::runtime_device_type(), Device::Type::kCpu);
}

TEST(Names, DevicesGoByPlatformOrTorchName) {
  EXPECT_EQ(Device::TypeFromString("ascend"), Device::Type::kAscend);
  EXPECT_EQ(Device::TypeFromString("npu"), Device::Type::kAscend);
  EXPECT_EQ(Device(Device::Type::kCambricon, 2).ToString(), "cambricon:2");
  EXPECT_TRUE(Refuses("but is 'tpu'", [] { Device::TypeFromString("tpu"); }));
}

TEST(Names, DtypesGoByTorchName) {
  EXPECT_EQ(rt::DataTypeFromString("bfloat16"), rt::DataType::kBFloat16);
  EXPECT_EQ(rt::StringFromDataType(rt::DataType::kBool), "bool");
  EXPECT_TRUE(Throws(Kind::kInvalidType, "complex64", [] { rt::DataTypeFromString("complex64"); }));
}

TEST(Scratch, PiecesAreAlignedApartAndOutliveGrowth) {
  rt::Launch launch(Device(), nullptr);
  rt::Launch concurrent(Device(), nullptr);
  std::vector<std::string_view> pieces;
  for (const std::size_t size : {1, 100, 1 << 20, 7, 3 << 20, 65}) {
    for (rt::Launch* owner : {&launch, &concurrent}) {
      char* piece = owner->Scratch<char>(size);
      EXPECT_TRUE(IsAligned(piece));
      std::memset(piece, static_cast<int>(pieces.size()), size);
      pieces.emplace_back(piece, size);
    }
  }
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    EXPECT_TRUE(pieces[i] == std::string(pieces[i].size(), static_cast<char>(i))) << i;
  }
}

TEST(Scratch, IsReusedByTheNextCall) {
  if (rt::SeparatesScratch()) GTEST_SKIP() << "the CPU then frees each piece after its call";
  const void* first = rt::Launch(Device(), nullptr).ScratchBytes(1000);
  rt::Launch next(Device(), nullptr);
  EXPECT_EQ(next.ScratchBytes(1000), first);
}

TEST(Scratch, ComesFromTheWorkspaceWhileThatHasRoom) {
  alignas(64) std::array<char, 256> workspace{};
  rt::Launch launch(Device(), nullptr, workspace.data() + 1, workspace.size() - 1);
  EXPECT_EQ(launch.ScratchBytes(128), &workspace[64]);
  const char* spilled = launch.Scratch<char>(128);
  EXPECT_TRUE(spilled < workspace.data() || spilled >= workspace.data() + workspace.size());
}

TEST(Scratch, AnImpossibleSizeIsAnErrorThatTheNextRequestSurvives) {
  rt::Launch launch(Device(), nullptr);
  for (const std::size_t count : {SIZE_MAX / 2, SIZE_MAX / 32}) {
    EXPECT_TRUE(
        Throws(Kind::kOutOfMemory, "cannot allocate", [&] { launch.Scratch<double>(count); }));
  }
  EXPECT_NE(launch.Scratch<double>(8), nullptr);
}

}  // namespace
}  // namespace infini::test
