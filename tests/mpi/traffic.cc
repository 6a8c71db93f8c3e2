// All-reduces over MPI, whose sends are counted through its profiling interface:
//   mpirun -n RANKS traffic BYTES...
// For each size it prints the most messages and bytes of any rank, and the sums that are not those
// of rank order.
#include <mpi.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "infiniccl/infiniccl.h"

namespace {

long messages = 0;
long bytes = 0;

// Of such different sizes that another order rounds otherwise.
float Term(int rank, std::size_t index) {
  const auto mixed = static_cast<int>((index % 1009 + 1) * (rank + 3) * 7919 % 10007);
  return std::ldexp(static_cast<float>(mixed - 5003) / 7, mixed % 13);
}

}  // namespace

int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request* request) {
  ++messages;
  bytes += count;
  return PMPI_Isend(data, count, type, peer, tag, comm, request);
}

int MPI_Issend(const void* data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
               MPI_Request* request) {
  ++messages;
  bytes += count;
  return PMPI_Issend(data, count, type, peer, tag, comm, request);
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  infinicclComm_t comm = nullptr;
  if (infinicclGetRank(&rank) || infinicclGetSize(&ranks) ||
      infinicclCommInitAll(&comm, ranks, nullptr)) {
    return 1;
  }
  std::array<float, 1009> sums = {};
  for (std::size_t i = 0; i < sums.size(); ++i) {
    for (int each = 0; each < ranks; ++each) sums[i] += Term(each, i);
  }
  for (int argument = 1; argument < argc; ++argument) {
    std::vector<float> data(std::atol(argv[argument]) / sizeof(float));
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = Term(rank, i);
    messages = bytes = 0;
    if (infinicclAllReduce(data.data(), data.data(), data.size(), infinicclFloat32, infinicclSum,
                           comm, nullptr)) {
      return 1;
    }
    std::array<long, 3> counts = {messages, bytes, 0};
    for (std::size_t i = 0; i < data.size(); ++i) counts[2] += data[i] != sums[i % sums.size()];
    if (infinicclAllReduce(counts.data(), counts.data(), counts.size(), infinicclInt64,
                           infinicclMax, comm, nullptr)) {
      return 1;
    }
    if (rank == 0) std::printf("%ld %ld %ld\n", counts[0], counts[1], counts[2]);
  }
  return infinicclCommDestroy(comm);
}
