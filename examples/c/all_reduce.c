// Four processes add up their vectors. They need no launcher: any way of passing the id will do,
// and here they inherit it.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier)

#include <infiniccl/infiniccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kRanks = 4, kCount = 3 };

// The other ranks notice a process that exits, and get an error in turn.
static void Check(infinicclResult_t result) {
  if (result == infinicclSuccess) return;
  fprintf(stderr, "%s: %s\n", infinicclGetErrorString(result), infinicclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

static void RunRank(const infinicclUniqueId* id, int rank) {
  infinicclComm_t comm = NULL;
  Check(infinicclCommInitRank(&comm, kRanks, *id, rank));
  float values[kCount] = {1, (float)rank, (float)(rank * rank)};
  Check(infinicclAllReduce(values, values, kCount, infinicclFloat32, infinicclSum, comm, NULL));
  printf("rank %d: %g %g %g\n", rank, values[0], values[1], values[2]);
  Check(infinicclCommDestroy(comm));
}

int main(void) {
  infinicclUniqueId id;
  Check(infinicclGetUniqueId(&id));
  for (int rank = 1; rank < kRanks; ++rank) {
    const pid_t child = fork();
    if (child < 0) {
      perror("fork");
      return EXIT_FAILURE;
    }
    if (child == 0) {
      RunRank(&id, rank);
      return EXIT_SUCCESS;
    }
  }
  RunRank(&id, 0);
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
