#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace infini::rt {

// The same for processes that share a boot and a network namespace, and so can reach each other's
// local sockets.
inline std::string HostIdentity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code unreadable;
  return boot + std::filesystem::read_symlink("/proc/self/ns/net", unreadable).string();
}

}  // namespace infini::rt
