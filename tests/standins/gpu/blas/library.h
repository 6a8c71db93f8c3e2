// A BLAS for the simulated GPU, under no vendor's names. Enumerations have cuBLAS's values.
// Each function counts its call under `name`, and returns a status.
#pragma once

#include <cstddef>
#include <cstdint>

namespace standin::blas {

enum class Vendor : std::uint8_t { kNvidia, kIluvatar, kMetax, kMoore, kHygon };

// A batch of column-major matrices. `rows` and `columns` are those after any transposition.
struct Operand {
  const void* data;
  int type;
  bool transposed;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t batch_stride;
};

int Create(const char* name, Vendor vendor, void** handle);
int Destroy(const char* name, void* handle);
int SetStream(const char* name, void* handle, void* stream);
int SetMathMode(const char* name, void* handle, int mode);
int SetWorkspace(const char* name, void* handle, void* workspace, std::size_t size);
int Gemm(const char* name, void* handle, const Operand& a, const Operand& b, const Operand& c,
         const void* alpha, const void* beta, int batch, int compute);

}  // namespace standin::blas
