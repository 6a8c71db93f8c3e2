// The results of the collectives.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "backends/cpu/thread_pool.h"
#include "group.h"
#include "runtime/dtypes.h"

namespace infini::test {
namespace {

using Bytes = std::vector<unsigned char>;
using Values = std::vector<double>;

Bytes Encode(const Values& values, infinicclDataType_t datatype) {
  return rt::VisitDataType(static_cast<rt::DataType>(datatype), [&]<typename T>(T) {
    using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;
    Bytes bytes(values.size() * sizeof(T));
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto element = static_cast<T>(static_cast<Wide>(values[i]));
      std::memcpy(&bytes[i * sizeof(T)], &element, sizeof(T));
    }
    return bytes;
  });
}

Values Reference(const std::vector<Values>& inputs, infinicclRedOp_t op) {
  Values totals = inputs.front();
  for (std::size_t i = 0; i < totals.size(); ++i) {
    for (std::size_t rank = 1; rank < inputs.size(); ++rank) {
      const double value = inputs[rank][i];
      if (op == infinicclSum || op == infinicclAvg) totals[i] += value;
      if (op == infinicclProd) totals[i] *= value;
      if (op == infinicclMax) totals[i] = std::max(totals[i], value);
      if (op == infinicclMin) totals[i] = std::min(totals[i], value);
    }
    if (op == infinicclAvg) totals[i] /= static_cast<double>(inputs.size());
  }
  return totals;
}

// What all ranks got. They must agree bit for bit, and write nothing else.
Bytes Reduced(const std::vector<Bytes>& inputs, infinicclDataType_t datatype, infinicclRedOp_t op,
              bool in_place = false) {
  constexpr unsigned char kGuard = 0xa5;
  const int ranks = static_cast<int>(inputs.size());
  const std::size_t size = inputs.front().size();
  const std::size_t count = size / rt::ElementSize(static_cast<rt::DataType>(datatype));
  const Group group(ranks);
  std::vector<Bytes> outputs(ranks, Bytes(size + 64, kGuard));
  OnThreads(ranks, [&](int rank) {
    Bytes send = inputs[rank];
    unsigned char* recv = outputs[rank].data();
    if (in_place) std::ranges::copy(send, recv);
    EXPECT_EQ(infinicclAllReduce(in_place ? recv : send.data(), recv, count, datatype, op,
                                 group[rank], nullptr),
              infinicclSuccess);
    EXPECT_EQ(send, inputs[rank]);
  });
  for (const Bytes& output : outputs) EXPECT_EQ(output, outputs.front());
  EXPECT_EQ(std::count(outputs.front().begin() + size, outputs.front().end(), kGuard), 64);
  outputs.front().resize(size);
  return outputs.front();
}

Bytes Reduced(const std::vector<Values>& inputs, infinicclDataType_t datatype, infinicclRedOp_t op,
              bool in_place = false) {
  std::vector<Bytes> encoded;
  encoded.reserve(inputs.size());
  for (const Values& values : inputs) encoded.push_back(Encode(values, datatype));
  return Reduced(encoded, datatype, op, in_place);
}

// Small whole numbers, so that the reference is exact until its one rounding.
void ExpectReference(int ranks, std::size_t count, infinicclDataType_t datatype,
                     infinicclRedOp_t op, bool in_place) {
  const bool is_unsigned = datatype >= infinicclUInt8 && datatype <= infinicclUInt64;
  std::mt19937 random(count + ranks);
  std::vector<Values> inputs(ranks, Values(count));
  for (Values& values : inputs) {
    for (double& value : values) value = static_cast<int>(random() % 19) - (is_unsigned ? 0 : 9);
  }
  EXPECT_EQ(Reduced(inputs, datatype, op, in_place), Encode(Reference(inputs, op), datatype))
      << ranks << " ranks, " << count << " of dtype " << datatype << ", op " << op;
}

TEST(AllReduce, OneAndTwoGiveThree) {
  EXPECT_EQ(Reduced({Values{1}, Values{2}}, infinicclFloat, infinicclSum),
            Encode({3}, infinicclFloat));
}

TEST(AllReduce, ServesEveryDtypeAndReduction) {
  for (int datatype = 0; datatype < infinicclNumTypes; ++datatype) {
    for (int op = 0; op < infinicclNumOps; ++op) {
      for (const bool in_place : {false, true}) {
        ExpectReference(in_place ? 2 : 3, 1031, static_cast<infinicclDataType_t>(datatype),
                        static_cast<infinicclRedOp_t>(op), in_place);
      }
    }
  }
}

TEST(AllReduce, ServesAnyCountAndGroupSize) {
  for (const int ranks : {1, 2, 4, 7}) {
    for (const std::size_t count : {0, 1, 15, 16, 17, 33, 512, 513}) {
      ExpectReference(ranks, count, infinicclFloat, infinicclSum, true);
      ExpectReference(ranks, count, infinicclHalf, infinicclAvg, false);
    }
  }
}

TEST(AllReduce, SpreadsLongBuffersOverEachRanksThreads) {
  const ScopedThreadCount threads(5);
  ExpectReference(2, 100'003, infinicclBFloat16, infinicclSum, true);
}

TEST(AllReduce, SixteenBitFloatsAccumulateInFloat32) {
  const std::vector<Values> small_steps = {{2048}, {1}, {1}, {-2048}};
  for (const auto datatype : {infinicclHalf, infinicclBFloat16}) {
    EXPECT_EQ(Reduced(small_steps, datatype, infinicclSum), Encode({2}, datatype));
  }
  EXPECT_EQ(Reduced({Values{60000}, Values{60000}}, infinicclHalf, infinicclAvg),
            Encode({60000}, infinicclHalf));
}

TEST(AllReduce, IntegerSumsWrapButAveragesAreExact) {
  const std::vector<Values> inputs = {{100, -100, -3}, {101, -101, 0}};
  EXPECT_EQ(Reduced(inputs, infinicclInt8, infinicclSum), Encode({-55, 55, -3}, infinicclInt8));
  EXPECT_EQ(Reduced(inputs, infinicclInt8, infinicclAvg), Encode({100, -100, -1}, infinicclInt8));
  const Bytes largest(8, 0xff);
  EXPECT_EQ(Reduced({largest, largest}, infinicclUInt64, infinicclAvg), largest);
}

TEST(AllReduce, NanWinsAMaximumOrMinimumFromEitherSide) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  for (const auto op : {infinicclMax, infinicclMin}) {
    EXPECT_EQ(Reduced({Values{nan, 1}, Values{1, nan}}, infinicclFloat, op),
              Encode({nan, nan}, infinicclFloat));
  }
}

TEST(AllGather, JoinsBlocksInRankOrderWhereverTheInputIs) {
  const ScopedThreadCount threads(6);
  for (const int ranks : {1, 3}) {
    const Group group(ranks);
    for (const int count : {0, 1, 37, 40'001}) {
      std::vector<int> expected(static_cast<std::size_t>(ranks) * count);
      std::iota(expected.begin(), expected.end(), 1);
      OnThreads(ranks, [&](int rank) {
        std::vector<int> apart(count);
        std::vector<int> recv(expected.size());
        for (int* send : {apart.data(), recv.data(), recv.data() + rank * count}) {
          std::ranges::fill(recv, -1);
          std::iota(send, send + count, rank * count + 1);
          EXPECT_EQ(
              infinicclAllGather(send, recv.data(), count, infinicclInt, group[rank], nullptr),
              infinicclSuccess);
          EXPECT_EQ(recv, expected);
        }
      });
    }
  }
}

TEST(Collectives, StayInStepOverManyCalls) {
  constexpr int kRanks = 4;
  const Group group(kRanks);
  OnThreads(kRanks, [&](int rank) {
    for (int step = 0; step < 200; ++step) {
      std::vector<float> values(step + 1, static_cast<float>(step + rank));
      EXPECT_EQ(group.Sum(rank, values.data(), values.size()), infinicclSuccess);
      EXPECT_EQ(values, std::vector<float>(step + 1, 4 * step + 6));
    }
  });
}

TEST(Collectives, RanksShareOutTheThreads) {
  const ScopedThreadCount threads(5);
  const Group group(2);
  OnThreads(2, [&](int rank) {
    float value = 0;
    EXPECT_EQ(group.Sum(rank, &value), infinicclSuccess);
    EXPECT_EQ(cpu::ThreadCount(), rank == 0 ? 3 : 2);
  });
}

}  // namespace
}  // namespace infini::test
