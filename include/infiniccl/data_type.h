#pragma once

typedef enum {
  infinicclInt8 = 0,
  infinicclChar = 0,
  infinicclInt16 = 1,
  infinicclInt32 = 2,
  infinicclInt = 2,
  infinicclInt64 = 3,
  infinicclUInt8 = 4,
  infinicclUInt16 = 5,
  infinicclUInt32 = 6,
  infinicclUInt64 = 7,
  infinicclFloat16 = 8,
  infinicclHalf = 8,
  infinicclBFloat16 = 9,
  infinicclFloat32 = 10,
  infinicclFloat = 10,
  infinicclFloat64 = 11,
  infinicclDouble = 11,
  infinicclNumTypes = 12,
} infinicclDataType_t;

typedef enum {
  infinicclSum = 0,
  infinicclProd = 1,
  infinicclMax = 2,
  infinicclMin = 3,
  infinicclAvg = 4,  // The sum over the rank count; integers truncate.
  infinicclNumOps = 5,
} infinicclRedOp_t;
