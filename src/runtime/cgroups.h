#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "infini/export.h"

namespace infini::rt {

// Where limits of a controller may be set: this process's cgroups (v1 or v2) and their ancestors.
// Not all of them need exist. `root` is where /proc and /sys are found.
INFINI_EXPORT std::vector<std::filesystem::path> CgroupFolders(
    const std::string& controller, const std::filesystem::path& root = "/");

}  // namespace infini::rt
