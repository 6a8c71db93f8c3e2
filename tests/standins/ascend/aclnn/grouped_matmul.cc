// A product whose rows are grouped by expert, with one tensor in each list.
#include "arguments.h"

using namespace standin;
using namespace standin::aclnn;

aclnnStatus aclnnGroupedMatmulV4GetWorkspaceSize(
    const aclTensorList* x, const aclTensorList* weight, const aclTensorList* bias,
    const aclTensorList* scale, const aclTensorList* offset, const aclTensorList* antiquant_scale,
    const aclTensorList* antiquant_offset, const aclTensorList* token_scale,
    const aclTensor* group_list, const aclTensorList* activation_input,
    const aclTensorList* activation_scale, const aclTensorList* activation_offset,
    int64_t split_item, int64_t group_type, int64_t group_list_type, int64_t activation,
    aclTensorList* out, aclTensorList* activation_out, aclTensorList* scale_out, uint64_t* size,
    aclOpExecutor** executor) {
  return Plan(__func__, size, executor, [&](Arguments& call) -> Work {
    for (const aclTensorList* option :
         {bias, scale, offset, antiquant_scale, antiquant_offset, token_scale, activation_input,
          activation_scale, activation_offset}) {
      Require(!option && !activation_out && !scale_out && activation == 0,
              "biases, quantization and activations are not modelled");
    }
    Require((split_item == 2 || split_item == 3) && group_type == 0 && group_list_type == 1,
            "only one output, with counts of rows, is modelled");
    const Array rows = call.Input(SoleMember(x, "x"), "x", kFloats);
    const Array matrices = call.Input(SoleMember(weight, "weight"), "weight", Only(rows.type));
    const Array counts = call.Input(group_list, "groupList", Only(Type::kI64));
    const Array y = call.Output(SoleMember(out, "out"), "out", Only(rows.type));
    Require(rows.rank() == 2 && matrices.rank() == 3, "x must have rank 2, and weight rank 3");
    const int64_t experts = matrices.shape[0];
    const int64_t width = matrices.shape[2];
    RequireShape(matrices, "weight", {experts, rows.shape[1], width});
    RequireShape(counts, "groupList", {experts});
    RequireShape(y, "out", {rows.shape[0], width});
    Require(experts <= 1024 && rows.shape[1] < 65536 && width < 65536,
            "there are at most 1024 groups, and last axes are below 65536");
    Require(matrices.dense() || matrices.MoveToEnd(1).dense(),
            "weight must be dense or transposed");
    RequireContiguous(rows, "x");
    RequireContiguous(y, "out");
    RequireApart(y, rows);
    call.NeedWorkspace();
    return [=] {
      int64_t first = 0;
      for (int64_t expert = 0; const int64_t count : Load<int64_t>(counts)) {
        Expect(count >= 0 && first + count <= rows.shape[0], "groupList passes the rows of x");
        const Array own = rows.Narrow(0, first, count);
        const Array matrix = matrices.Narrow(0, expert++, 1).MoveToEnd(1);
        if (count == 0) continue;
        Store(MultiplyRows(Load<float>(own), own.shape, Load<float>(matrix), width),
              y.Narrow(0, first, count));
        first += count;
      }
    };
  });
}
