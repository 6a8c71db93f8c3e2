// Uses infiniccl.h as C, with the numbers that existing callers have compiled in.
#include <infiniccl/infiniccl.h>
#include <stdio.h>

_Static_assert(infinicclInvalidArgument == 4 && infinicclNumResults == 9, "result codes");
_Static_assert(infinicclHalf == 8 && infinicclFloat == 10 && infinicclNumTypes == 12, "dtypes");
_Static_assert(infinicclSum == 0 && infinicclAvg == 4 && infinicclNumOps == 5, "reductions");

int main(void) {
  infinicclComm_t comm = NULL;
  const int mine = 42;
  int all = 0;
  if (infinicclCommInitAll(&comm, 1, NULL) != infinicclSuccess) return 1;
  if (infinicclAllGather(&mine, &all, 1, infinicclInt, comm, NULL) != infinicclSuccess) return 2;
  const infinicclResult_t result = infinicclAllGather(NULL, &all, 1, infinicclInt, comm, NULL);
  printf("%d\n%s\n%s\n", all, infinicclGetErrorString(result), infinicclGetLastError(comm));
  return (int)infinicclCommDestroy(comm);
}
