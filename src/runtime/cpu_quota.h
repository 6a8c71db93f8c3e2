#pragma once

#include <filesystem>
#include <optional>

#include "infini/export.h"

namespace infini::rt {

// The tightest CPU quota among this process's cgroups (v1 or v2) and their ancestors, in whole
// cores and at least 1. `root` is where /proc and /sys are found.
INFINI_EXPORT std::optional<int> CgroupCpuQuota(const std::filesystem::path& root = "/");

}  // namespace infini::rt
