// A stand-in for NCCL and its kin. It is compiled once; exports.cc.in gives it a vendor's names.
#pragma once

#include <cstddef>

#include "standin/collectives.h"

namespace standin::nccl {

using ccl::Kind;

struct Request {
  Kind kind;
  const void* send;
  void* recv;
  std::size_t count;
  int type;
  int op;
  // The root, or the other rank of a message, which is a receive if it has `recv`.
  int peer;
  void* comm;
  void* stream;
};

// These are the bodies of `standin::Call`s.
void Submit(const Request& request);
void StartGroup();
void EndGroup();
void DropGroup();
void Release(void* comm, bool abort);

}  // namespace standin::nccl
