#pragma once

#include "ccl/job_transport.h"

namespace infini::mpi {

// MPI_Finalize waits for the other processes without a deadline, so this first waits with one. It
// takes the lock itself.
void FinalizeWithOthers(ccl::JobPlace place, const ccl::Options& options);

}  // namespace infini::mpi
