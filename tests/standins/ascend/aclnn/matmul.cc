// Matrix products.
#include <algorithm>

#include "arguments.h"

namespace standin::aclnn {
namespace {

struct MatrixProduct {
  Array rows;     // [batch..., m, k]
  Array columns;  // [batch..., n, k]
  Array out;
};

// A vector is a matrix of one row.
Array AsMatrix(const Array& array) {
  return array.rank() == 1 ? array.Broadcast({1, array.shape[0]}) : array;
}

Shape BatchOf(const Array& matrix) { return {matrix.shape.begin(), matrix.shape.end() - 2}; }

Array WithBatch(const Array& matrix, Shape batch) {
  batch.insert(batch.end(), matrix.shape.end() - 2, matrix.shape.end());
  return matrix.Broadcast(batch);
}

MatrixProduct CheckProduct(Arguments& call, const aclTensor* left, const aclTensor* right,
                           const aclTensor* out, int8_t cube_math_type) {
  const Array a = call.Input(left, "the left matrix", kFloats);
  const Types types = a.type == Type::kBF16 ? Only(a.type) : kFloats & ~Only(Type::kBF16);
  const Array b = call.Input(right, "the right matrix", types);
  const Array y = call.Output(out, "out", types);
  Require(cube_math_type == 0, "only cubeMathType 0 keeps the precision of the inputs");
  Require(std::min(a.rank(), b.rank()) >= 1 && std::max(a.rank(), b.rank()) <= 6,
          "matrices must have rank 1 to 6");
  const Array rows = AsMatrix(a);
  const Array columns = b.rank() == 1 ? AsMatrix(b) : b.MoveToEnd(b.rank() - 2);
  Require(rows.shape.back() == columns.shape.back(), "the inner lengths differ");
  const Shape batch = BroadcastShapes(BatchOf(rows), BatchOf(columns));
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(a.shape[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.shape.back());
  RequireShape(y, "out", shape);
  RequireContiguous(y, "out");
  RequireApart(y, a);
  RequireApart(y, b);
  call.NeedWorkspace();
  return {WithBatch(rows, batch), WithBatch(columns, batch), y};
}

std::vector<float> Multiply(const MatrixProduct& product) {
  return MultiplyRows(Load<float>(product.rows), product.rows.shape, Load<float>(product.columns),
                      product.columns.shape[product.columns.rank() - 2]);
}

Work AddProduct(Arguments& call, const aclTensor* self, const MatrixProduct& product, int64_t rank,
                const aclScalar* beta, const aclScalar* alpha) {
  const Array addend =
      call.Input(self, "self", product.out.type == Type::kBF16 ? Only(Type::kBF16) : kFloats);
  Require(product.rows.rank() == rank && product.out.rank() == rank,
          "the matrices have the wrong rank");
  RequireShape(product.out, "out", BroadcastShapes(addend.shape, product.out.shape));
  const double kept = RealFor(Type::kF32, Scalar(beta, "beta"));
  const double times = RealFor(Type::kF32, Scalar(alpha, "alpha"));
  return [=] {
    const auto products = Multiply(product);
    auto values = Load<double>(addend.Broadcast(product.out.shape));
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = (kept == 0 ? 0 : kept * values[i]) + times * products[i];
    }
    Store(values, product.out);
  };
}

}  // namespace
}  // namespace standin::aclnn

using namespace standin;
using namespace standin::aclnn;

aclnnStatus aclnnMatmulGetWorkspaceSize(const aclTensor* self, const aclTensor* mat2,
                                        aclTensor* out, int8_t cube_math_type, uint64_t* size,
                                        aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    const MatrixProduct product = CheckProduct(call, self, mat2, out, cube_math_type);
    return [=] { Store(Multiply(product), product.out); };
  });
}

aclnnStatus aclnnAddmmGetWorkspaceSize(const aclTensor* self, const aclTensor* mat1,
                                       const aclTensor* mat2, const aclScalar* beta,
                                       const aclScalar* alpha, aclTensor* out,
                                       int8_t cube_math_type, uint64_t* size,
                                       aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    return AddProduct(call, self, CheckProduct(call, mat1, mat2, out, cube_math_type), 2, beta,
                      alpha);
  });
}

aclnnStatus aclnnBaddbmmGetWorkspaceSize(const aclTensor* self, const aclTensor* batch1,
                                         const aclTensor* batch2, const aclScalar* beta,
                                         const aclScalar* alpha, aclTensor* out,
                                         int8_t cube_math_type, uint64_t* size,
                                         aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) {
    return AddProduct(call, self, CheckProduct(call, batch1, batch2, out, cube_math_type), 3, beta,
                      alpha);
  });
}
