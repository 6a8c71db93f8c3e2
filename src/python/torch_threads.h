#pragma once

namespace infini::python {

// Offers PyTorch's OpenMP threads to this thread's CPU operators, for a scope.
class TorchThreadsLoan {
 public:
  TorchThreadsLoan();
  TorchThreadsLoan(const TorchThreadsLoan&) = delete;
  TorchThreadsLoan& operator=(const TorchThreadsLoan&) = delete;
  ~TorchThreadsLoan();
};

}  // namespace infini::python
