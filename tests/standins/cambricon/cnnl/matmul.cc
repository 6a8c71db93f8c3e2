// Matrix products: d = alpha a b + beta c, in row-major order.
#include <algorithm>
#include <bit>

#include "calls.h"

using namespace standin;
using namespace standin::cnnl;

namespace {

// A heuristic's result, or an algorithm. It serves only the problem for which it was chosen.
struct Choice : Handle {
  Choice() : Handle("algorithms") {}

  Shape problem;
  size_t workspace_size = 0;
};

// Each is [batch, rows, columns], after any transposition.
struct Matrices {
  Array a, b, c, d;

  Shape Problem() const {
    Shape problem = {static_cast<int64_t>(a.type), a.shape[2]};
    problem.insert(problem.end(), d.shape.begin(), d.shape.end());
    return problem;
  }

  // As for many ordinary problems.
  bool HasNoAlgorithm() const { return d.shape[1] % 2 == 1; }
};

struct Layout {
  int64_t batches, rows, columns, leading, stride;
  bool transposed = false;
};

// The descriptor gives the type, and bounds the memory.
Array LaidOut(Array array, const char* name, const Layout& layout) {
  const int64_t span = array.span();
  array.shape = {layout.batches, layout.rows, layout.columns};
  array.strides = {layout.stride, layout.leading, 1};
  if (layout.transposed) std::swap(array.strides[1], array.strides[2]);
  if (std::ranges::min(array.shape) < 1) Refuse(name, "is empty");
  if (layout.stride < 0) Refuse(name, "has a negative stride");
  if (layout.leading < (layout.transposed ? layout.rows : layout.columns)) {
    Refuse(name, "has a leading dimension shorter than its rows");
  }
  if (array.span() > span) Refuse(name, "reaches beyond its descriptor");
  return array;
}

// A descriptor gives the matrix as it is stored, and an attribute repeats its stride.
Array Stored(const Array& array, const char* name, std::optional<int64_t> leading,
             bool transposed = false) {
  if (array.rank() != 2) Refuse(name, "must have rank 2");
  const int64_t stride = leading.value_or(array.shape[1]);
  if ((array.shape[0] > 1 && array.strides[0] != stride) ||
      (array.shape[1] > 1 && array.strides[1] != 1)) {
    Refuse(name, "has strides other than its leading dimension and 1");
  }
  return LaidOut(array, name,
                 {1, array.shape[transposed], array.shape[!transposed], stride, 0, transposed});
}

Matrices Stored(const Attributes& desc, const Matrices& given) {
  Require(desc.Get(CNNL_MATMUL_DESC_COMPUTE_TYPE) == CNNL_DTYPE_FLOAT,
          "the compute type must be float");
  const auto is_set = [&](int attribute) { return desc.Get(attribute).value_or(0) != 0; };
  return {Stored(given.a, "a", desc.Get(CNNL_MATMUL_DESC_LDA), is_set(CNNL_MATMUL_DESC_TRANSA)),
          Stored(given.b, "b", desc.Get(CNNL_MATMUL_DESC_LDB), is_set(CNNL_MATMUL_DESC_TRANSB)),
          Stored(given.c, "c", desc.Get(CNNL_MATMUL_DESC_LDC)),
          Stored(given.d, "d", desc.Get(CNNL_MATMUL_DESC_LDC))};
}

struct Batch {
  bool trans_a, trans_b;
  int m, n, k, lda, ldb, ldc, ldd;
  const int* count;
  const int64_t *stride_a, *stride_b, *stride_c, *stride_d;
};

Matrices Batched(const Attributes& desc, const Batch& batch, const Matrices& given) {
  Require(desc.Get(CNNL_STRIDE_BMM_COMPUTE_TYPE) == CNNL_DTYPE_FLOAT,
          "the compute type must be float");
  Require(desc.Get(CNNL_STRIDE_BMM_MAX_BATCH_DIM) == 1, "only one axis of batches is modelled");
  const int64_t count = HostValue(batch.count, "the batch size", Type::kI32).whole;
  const auto stride = [](const int64_t* value) {
    return HostValue(value, "a stride", Type::kI64).whole;
  };
  return {LaidOut(given.a, "a",
                  {count, batch.m, batch.k, batch.lda, stride(batch.stride_a), batch.trans_a}),
          LaidOut(given.b, "b",
                  {count, batch.k, batch.n, batch.ldb, stride(batch.stride_b), batch.trans_b}),
          LaidOut(given.c, "c", {count, batch.m, batch.n, batch.ldc, stride(batch.stride_c)}),
          LaidOut(given.d, "d", {count, batch.m, batch.n, batch.ldd, stride(batch.stride_d)})};
}

Matrices Descriptors(cnnlTensorDescriptor_t a_desc, cnnlTensorDescriptor_t b_desc,
                     cnnlTensorDescriptor_t c_desc, cnnlTensorDescriptor_t d_desc) {
  return {Described(a_desc, "a"), Described(b_desc, "b"), Described(c_desc, "c"),
          Described(d_desc, "d")};
}

Matrices Tensors(const Operands& call, const Tensor& a, const Tensor& b, const Tensor& c,
                 const Tensor& d) {
  const Array first = call.Strided(a, kFloats);
  const Types types = Only(first.type);
  return {first, call.Strided(b, types), call.Strided(c, types), call.Strided(d, types)};
}

template <typename Result>
void Choose(const Matrices& matrices, const void* preference, int requested, Result* results,
            int* returned) {
  Require(preference == nullptr && requested == 1, "ask for one algorithm, with no preference");
  Require(results != nullptr && returned != nullptr, "results or returned is null");
  RequireLive(*results, "the result");
  *returned = 0;
  if (matrices.HasNoAlgorithm()) return;
  (*results)->problem = matrices.Problem();
  (*results)->workspace_size = 256 + std::min<int64_t>(matrices.d.count(), 1 << 16);
  *returned = 1;
}

void Adopt(const Choice* result, Choice* algo, size_t* size) {
  RequireLive(result, "the result");
  RequireLive(algo, "the algorithm");
  Require(size != nullptr, "size is null");
  Require(!result->problem.empty(), "the heuristic found nothing");
  algo->problem = result->problem;
  *size = algo->workspace_size = result->workspace_size;
}

// TF32 keeps 10 bits of the fraction.
std::vector<float> LoadFactors(const Array& array, bool tf32) {
  auto values = Load<float>(array);
  if (!tf32) return values;
  for (float& value : values)
    value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffU);
  return values;
}

Work Multiply(const Matrices& matrices, const void* alpha, const void* beta,
              std::optional<int64_t> allow_tf32) {
  const auto& [a, b, c, d] = matrices;
  Require(a.shape[2] == b.shape[1], "the inner lengths differ");
  RequireShape(d, "d", {a.shape[0], a.shape[1], b.shape[2]});
  RequireShape(c, "c", d.shape);
  RequireWritable(d, "d");
  RequireApart(d, a);
  RequireApart(d, b);
  RequireApartOrInPlace(d, c);
  const double times = HostValue(alpha, "alpha", Type::kF32).real;
  const double kept = HostValue(beta, "beta", Type::kF32).real;
  return [=, tf32 = allow_tf32 != 0] {
    auto values = MultiplyRows(LoadFactors(matrices.a, tf32), matrices.a.shape,
                               LoadFactors(matrices.b.MoveToEnd(1), tf32), matrices.d.shape[2]);
    const auto addends = kept == 0 ? std::vector<float>(values.size()) : Load<float>(matrices.c);
    for (size_t i = 0; i < values.size(); ++i) values[i] = times * values[i] + kept * addends[i];
    Store(values, matrices.d);
  };
}

size_t WorkspaceOf(const Choice* algo, const Matrices& matrices) {
  if (algo == nullptr) return 0;
  RequireLive(algo, "the algorithm");
  Require(algo->problem == matrices.Problem(), "the algorithm was not chosen for these matrices");
  return algo->workspace_size;
}

cnnlStatus_t SetAttribute(const char* function, Attributes* desc, int attribute, const void* value,
                          size_t size) {
  return Status(function, [&] {
    RequireLive(desc, "the descriptor");
    desc->Set(attribute, value, size, Type::kI32);
  });
}

}  // namespace

struct cnnlMatMulStruct : Attributes {};
struct cnnlMatMulAlgoStruct : Choice {};
struct cnnlMatMulHeuristicResult : Choice {};
struct cnnlStrideBatchMatMulStruct : Attributes {};
struct cnnlStrideBatchMatMulAlgoStruct : Choice {};
struct cnnlStrideBatchMatMulHeuristicResult : Choice {
  cnnlStrideBatchMatMulAlgoStruct own;
};

CREATE_AND_DESTROY(MatMulDescriptor)
CREATE_AND_DESTROY(MatMulAlgo)
CREATE_AND_DESTROY(MatMulHeuristicResult)
CREATE_AND_DESTROY(StrideBatchMatMulDescriptor)
CREATE_AND_DESTROY(StrideBatchMatMulAlgo)
CREATE_AND_DESTROY(StrideBatchMatMulHeuristicResult)

cnnlStatus_t cnnlSetMatMulDescAttr(cnnlMatMulDescriptor_t desc, cnnlMatMulDescAttribute_t attribute,
                                   const void* value, size_t size) {
  return SetAttribute(__func__, desc, attribute, value, size);
}

cnnlStatus_t cnnlGetMatMulAlgoHeuristic(cnnlHandle_t handle, cnnlMatMulDescriptor_t desc,
                                        cnnlTensorDescriptor_t a_desc,
                                        cnnlTensorDescriptor_t b_desc,
                                        cnnlTensorDescriptor_t c_desc,
                                        cnnlTensorDescriptor_t d_desc,
                                        cnnlMatMulPrefer_t preference, int requested,
                                        cnnlMatMulHeuristicResult_t* results, int* returned) {
  return Status(__func__, [&] {
    RequireUsable(handle);
    RequireLive(desc, "the descriptor");
    Choose(Stored(*desc, Descriptors(a_desc, b_desc, c_desc, d_desc)), preference, requested,
           results, returned);
  });
}

cnnlStatus_t cnnlGetMatMulHeuristicResult(cnnlMatMulHeuristicResult_t result, cnnlMatMulAlgo_t algo,
                                          size_t* size) {
  return Status(__func__, [&] { Adopt(result, algo, size); });
}

cnnlStatus_t cnnlMatMul_v2(cnnlHandle_t handle, cnnlMatMulDescriptor_t desc, cnnlMatMulAlgo_t algo,
                           const void* alpha, cnnlTensorDescriptor_t a_desc, const void* a,
                           cnnlTensorDescriptor_t b_desc, const void* b, const void* beta,
                           cnnlTensorDescriptor_t c_desc, void* c, void* workspace,
                           size_t workspace_size, cnnlTensorDescriptor_t d_desc, void* d) {
  return Launch(__func__, handle, [&](Operands& call) {
    RequireLive(desc, "the descriptor");
    Require(desc->Get(CNNL_MATMUL_USE_BETA) == 1 || HostValue(beta, "beta", Type::kF32).real == 0,
            "beta needs USE_BETA");
    const Matrices matrices =
        Stored(*desc, Tensors(call, TENSOR(a), TENSOR(b), TENSOR(c), TENSOR(d)));
    call.Workspace(workspace, workspace_size, WorkspaceOf(algo, matrices));
    return Multiply(matrices, alpha, beta, desc->Get(CNNL_MATMUL_ALLOW_TF32));
  });
}

cnnlStatus_t cnnlSetStrideBatchMatMulDescAttr(cnnlStrideBatchMatMulDescriptor_t desc,
                                              cnnlStrideBatchMatMulDescAttribute_t attribute,
                                              const void* value, size_t size) {
  return SetAttribute(__func__, desc, attribute, value, size);
}

cnnlStatus_t cnnlGetStrideBatchMatMulAlgoHeuristic_v2(
    cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc, cnnlTensorDescriptor_t a_desc,
    cnnlTensorDescriptor_t b_desc, cnnlTensorDescriptor_t c_desc, cnnlTensorDescriptor_t d_desc,
    bool trans_a, bool trans_b, const void* alpha, const void* beta, int m, int n, int k, int lda,
    int ldb, int ldc, int ldd, const int* batches, const int64_t* stride_a, const int64_t* stride_b,
    const int64_t* stride_c, const int64_t* stride_d, void* preference, int requested,
    cnnlStrideBatchMatMulHeuristicResult_t* results, int* returned) {
  return Status(__func__, [&] {
    RequireUsable(handle);
    RequireLive(desc, "the descriptor");
    Require(alpha != nullptr && beta != nullptr, "alpha or beta is null");
    const Batch batch{trans_a, trans_b, m,       n,        k,        lda,      ldb,
                      ldc,     ldd,     batches, stride_a, stride_b, stride_c, stride_d};
    Choose(Batched(*desc, batch, Descriptors(a_desc, b_desc, c_desc, d_desc)), preference,
           requested, results, returned);
  });
}

cnnlStatus_t cnnlGetStrideBatchMatMulHeuristicResult(cnnlStrideBatchMatMulHeuristicResult_t result,
                                                     cnnlStrideBatchMatMulAlgo_t* algo,
                                                     size_t* size) {
  return Status(__func__, [&] {
    RequireLive(result, "the result");
    Require(algo != nullptr, "algo is null");
    Adopt(result, &result->own, size);
    *algo = &result->own;
  });
}

cnnlStatus_t cnnlStrideBatchMatMul_v3(cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc,
                                      cnnlStrideBatchMatMulAlgo_t algo, bool trans_a, bool trans_b,
                                      int m, int n, int k, const int* batches, const void* alpha,
                                      cnnlTensorDescriptor_t a_desc, const void* a, int lda,
                                      const int64_t* stride_a, cnnlTensorDescriptor_t b_desc,
                                      const void* b, int ldb, const int64_t* stride_b,
                                      const void* beta, cnnlTensorDescriptor_t c_desc, void* c,
                                      int ldc, const int64_t* stride_c, void* workspace,
                                      size_t workspace_size, cnnlTensorDescriptor_t d_desc, void* d,
                                      int ldd, const int64_t* stride_d) {
  return Launch(__func__, handle, [&](Operands& call) {
    RequireLive(desc, "the descriptor");
    const Batch batch{trans_a, trans_b, m,       n,        k,        lda,      ldb,
                      ldc,     ldd,     batches, stride_a, stride_b, stride_c, stride_d};
    const Matrices matrices =
        Batched(*desc, batch, Tensors(call, TENSOR(a), TENSOR(b), TENSOR(c), TENSOR(d)));
    call.Workspace(workspace, workspace_size, WorkspaceOf(algo, matrices));
    return Multiply(matrices, alpha, beta, desc->Get(CNNL_STRIDE_BMM_ALLOW_TF32));
  });
}
