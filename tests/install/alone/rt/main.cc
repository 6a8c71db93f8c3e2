#include <infini/rt.h>

#include <cstdio>

int main() { std::puts(infini::rt::Device(infini::rt::Device::Type::kCpu, 0).ToString().c_str()); }
