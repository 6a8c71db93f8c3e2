#include "runtime/cgroups.h"

#include <fstream>

namespace infini::rt {

namespace fs = std::filesystem;

std::vector<fs::path> CgroupFolders(const std::string& controller, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  const std::string listed = "," + controller + ",";
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, group)) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && ("," + controllers + ",").find(listed) == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / (is_v2 ? "" : controller);
    // A container sees its own group at the mount's top, so the walk includes that.
    for (fs::path path = fs::path(group).relative_path();; path = path.parent_path()) {
      folders.push_back(mount / path);
      if (path.empty()) break;
    }
  }
  return folders;
}

}  // namespace infini::rt
