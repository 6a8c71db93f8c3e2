// Collective communication, for C and C++. The calls follow NCCL's; the dtype numbers do not.
#pragma once

#include "infiniccl/comm.h"
#include "infiniccl/data_type.h"
#include "infiniccl/return_status.h"
