// The PyTorch of this process, which need not be where the backend was built against it.
#pragma once

#include <filesystem>
#include <string_view>

namespace infini::aten {

std::string_view BuiltVersion();

// The folder of the PyTorch that is loaded, else of the hosting Python's, else of the build's.
// Throws if there is none, or if it is not of the built version: its C++ ABI changes with each.
std::filesystem::path FindMatchingTorch();

void LoadTorch();

}  // namespace infini::aten
