#pragma once

#include <memory>

#include "backends/mpi/channel.h"
#include "ccl/mailbox.h"

namespace infini::mpi {

std::unique_ptr<ccl::Mailbox> MakeMailbox(std::unique_ptr<Channel> channel);

}  // namespace infini::mpi
