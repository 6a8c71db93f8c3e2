// The part of CNNL 2.x that the backend calls. Cambricon does not publish this header, so names and
// the order of arguments are those of the calls in torch_mlu. Statuses, the layout and data types
// have the values in cnnl-example and mlu-ops; other enumerators' values are made up.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "cnrt.h"

#define CNNL_DIM_MAX 8

extern "C" {

enum cnnlStatus_t {
  CNNL_STATUS_SUCCESS = 0,
  CNNL_STATUS_NOT_INITIALIZED = 1,
  CNNL_STATUS_ALLOC_FAILED = 2,
  CNNL_STATUS_BAD_PARAM = 3,
  CNNL_STATUS_INTERNAL_ERROR = 4,
  CNNL_STATUS_ARCH_MISMATCH = 5,
  CNNL_STATUS_EXECUTION_FAILED = 6,
  CNNL_STATUS_NOT_SUPPORTED = 7,
  CNNL_STATUS_NUMERICAL_OVERFLOW = 8,
};

enum cnnlTensorLayout_t { CNNL_LAYOUT_ARRAY = 4 };

enum cnnlDataType_t {
  CNNL_DTYPE_INVALID = 0,
  CNNL_DTYPE_HALF = 1,
  CNNL_DTYPE_FLOAT = 2,
  CNNL_DTYPE_INT8 = 3,
  CNNL_DTYPE_INT16 = 4,
  CNNL_DTYPE_INT32 = 6,
  CNNL_DTYPE_UINT8 = 7,
  CNNL_DTYPE_BOOL = 8,
  CNNL_DTYPE_INT64 = 9,
  CNNL_DTYPE_BFLOAT16 = 17,
};

enum cnnlPointerMode_t { CNNL_POINTER_MODE_HOST = 1 };
enum cnnlNanPropagation_t { CNNL_NOT_PROPAGATE_NAN, CNNL_PROPAGATE_NAN };
enum cnnlComputationPreference_t { CNNL_COMPUTATION_FAST, CNNL_COMPUTATION_HIGH_PRECISION };

// Handles and tensors

typedef struct cnnlContext* cnnlHandle_t;
typedef struct cnnlTensorStruct* cnnlTensorDescriptor_t;

void cnnlGetLibVersion(int* major, int* minor, int* patch);
const char* cnnlGetErrorString(cnnlStatus_t status);
cnnlStatus_t cnnlCreate(cnnlHandle_t* handle);
cnnlStatus_t cnnlDestroy(cnnlHandle_t handle);
cnnlStatus_t cnnlSetQueue(cnnlHandle_t handle, cnrtQueue_t queue);

cnnlStatus_t cnnlCreateTensorDescriptor(cnnlTensorDescriptor_t* desc);
cnnlStatus_t cnnlDestroyTensorDescriptor(cnnlTensorDescriptor_t desc);
cnnlStatus_t cnnlSetTensorDescriptorEx_v2(cnnlTensorDescriptor_t desc, cnnlTensorLayout_t layout,
                                          cnnlDataType_t dtype, int rank, const int64_t* dims,
                                          const int64_t* strides);

// Movement

// The source's data type times 100, plus the result's.
enum cnnlCastDataType_t {
  CNNL_CAST_HALF_TO_FLOAT = 102,
  CNNL_CAST_FLOAT_TO_HALF = 201,
  CNNL_CAST_FLOAT_TO_INT8 = 203,
  CNNL_CAST_FLOAT_TO_INT16 = 204,
  CNNL_CAST_FLOAT_TO_INT32 = 206,
  CNNL_CAST_FLOAT_TO_UINT8 = 207,
  CNNL_CAST_FLOAT_TO_BOOL = 208,
  CNNL_CAST_FLOAT_TO_INT64 = 209,
  CNNL_CAST_FLOAT_TO_BFLOAT16 = 217,
  CNNL_CAST_INT8_TO_FLOAT = 302,
  CNNL_CAST_INT8_TO_INT32 = 306,
  CNNL_CAST_INT16_TO_FLOAT = 402,
  CNNL_CAST_INT16_TO_INT32 = 406,
  CNNL_CAST_INT32_TO_FLOAT = 602,
  CNNL_CAST_INT32_TO_INT64 = 609,
  CNNL_CAST_UINT8_TO_FLOAT = 702,
  CNNL_CAST_UINT8_TO_INT32 = 706,
  CNNL_CAST_BOOL_TO_FLOAT = 802,
  CNNL_CAST_INT64_TO_FLOAT = 902,
  CNNL_CAST_BFLOAT16_TO_FLOAT = 1702,
};

cnnlStatus_t cnnlGetCopyWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc,
                                      cnnlTensorDescriptor_t y_desc, size_t* size);
cnnlStatus_t cnnlCopy_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                         cnnlTensorDescriptor_t y_desc, void* y, void* workspace,
                         size_t workspace_size);
cnnlStatus_t cnnlCastDataType(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                              cnnlCastDataType_t kind, cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlFill_v3(cnnlHandle_t handle, cnnlPointerMode_t mode, const void* value,
                         cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlFlip(cnnlHandle_t handle, const int* dims, int count,
                      cnnlTensorDescriptor_t x_desc, const void* x, cnnlTensorDescriptor_t y_desc,
                      void* y);
cnnlStatus_t cnnlTri_v2(cnnlHandle_t handle, int diagonal, bool upper,
                        cnnlTensorDescriptor_t x_desc, const void* x, cnnlTensorDescriptor_t y_desc,
                        void* y);
cnnlStatus_t cnnlIndexSelect(cnnlHandle_t handle, int dim, cnnlTensorDescriptor_t x_desc,
                             const void* x, cnnlTensorDescriptor_t index_desc, const void* index,
                             cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlGetIndexCopyWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t index_desc,
                                           size_t* size);
cnnlStatus_t cnnlIndexCopy(cnnlHandle_t handle, int dim, bool deterministic,
                           cnnlTensorDescriptor_t x_desc, const void* x,
                           cnnlTensorDescriptor_t source_desc, const void* source,
                           cnnlTensorDescriptor_t index_desc, const void* index, void* workspace,
                           size_t workspace_size, cnnlTensorDescriptor_t y_desc, void* y);

// Elementwise operators

typedef struct cnnlOpTensorStruct* cnnlOpTensorDescriptor_t;
typedef struct cnnlActivationStruct* cnnlActivationDescriptor_t;

enum cnnlOpTensorDesc_t { CNNL_OP_TENSOR_ADD, CNNL_OP_TENSOR_MUL };
enum cnnlLogBase_t { CNNL_LOG_E };
enum cnnlLogicOp_t { CNNL_LOGIC_OP_LT };

enum cnnlActivationMode_t {
  CNNL_ACTIVATION_SIGMOID,
  CNNL_ACTIVATION_SILU,
  CNNL_ACTIVATION_GELU,
  CNNL_ACTIVATION_TANH,
};

enum cnnlActivationDescAttribute_t {
  CNNL_ACTIVATION_MODE,
  CNNL_ACTIVATION_PREFERENCE,
  CNNL_ACTIVATION_NAN_PROP,
  CNNL_ACTIVATION_APPROXIMATE,
};

cnnlStatus_t cnnlCreateOpTensorDescriptor(cnnlOpTensorDescriptor_t* desc);
cnnlStatus_t cnnlDestroyOpTensorDescriptor(cnnlOpTensorDescriptor_t desc);
cnnlStatus_t cnnlSetOpTensorDescriptor(cnnlOpTensorDescriptor_t desc, cnnlOpTensorDesc_t op,
                                       cnnlDataType_t compute_type, cnnlNanPropagation_t);
cnnlStatus_t cnnlGetOpTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a_desc,
                                          cnnlTensorDescriptor_t b_desc,
                                          cnnlTensorDescriptor_t c_desc, size_t* size);
cnnlStatus_t cnnlOpTensor(cnnlHandle_t handle, cnnlOpTensorDescriptor_t desc, const void* alpha1,
                          cnnlTensorDescriptor_t a_desc, const void* a, const void* alpha2,
                          cnnlTensorDescriptor_t b_desc, const void* b, void* workspace,
                          size_t workspace_size, const void* beta, cnnlTensorDescriptor_t c_desc,
                          void* c);

cnnlStatus_t cnnlCreateActivationDescriptor(cnnlActivationDescriptor_t* desc);
cnnlStatus_t cnnlDestroyActivationDescriptor(cnnlActivationDescriptor_t desc);
cnnlStatus_t cnnlSetActivationDescAttr(cnnlActivationDescriptor_t desc,
                                       cnnlActivationDescAttribute_t attribute, const void* value,
                                       size_t size);
cnnlStatus_t cnnlActivationForward(cnnlHandle_t handle, cnnlActivationDescriptor_t desc,
                                   const void* alpha, cnnlTensorDescriptor_t x_desc, const void* x,
                                   const void* beta, cnnlTensorDescriptor_t y_desc, void* y);

cnnlStatus_t cnnlAbs(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                     cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlRsqrt(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                       cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlLog(cnnlHandle_t handle, cnnlLogBase_t base, cnnlTensorDescriptor_t x_desc,
                     const void* x, cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlClip_v2(cnnlHandle_t handle, cnnlPointerMode_t mode, cnnlTensorDescriptor_t x_desc,
                         const void* x, const void* min, const void* max,
                         cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlGetLogicOpWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t a_desc,
                                         cnnlTensorDescriptor_t b_desc,
                                         cnnlTensorDescriptor_t c_desc, size_t* size);
cnnlStatus_t cnnlLogicOp(cnnlHandle_t handle, cnnlLogicOp_t op, cnnlTensorDescriptor_t a_desc,
                         const void* a, cnnlTensorDescriptor_t b_desc, const void* b,
                         void* workspace, size_t workspace_size, cnnlTensorDescriptor_t c_desc,
                         void* c);
cnnlStatus_t cnnlGetSelectV2WorkspaceSize(cnnlHandle_t handle,
                                          cnnlTensorDescriptor_t condition_desc,
                                          cnnlTensorDescriptor_t a_desc,
                                          cnnlTensorDescriptor_t b_desc, size_t* size);
cnnlStatus_t cnnlSelectV2(cnnlHandle_t handle, cnnlTensorDescriptor_t condition_desc,
                          const bool* condition, cnnlTensorDescriptor_t a_desc, const void* a,
                          cnnlTensorDescriptor_t b_desc, const void* b, void* workspace,
                          size_t workspace_size, cnnlTensorDescriptor_t c_desc, void* c);

// Operators along an axis

typedef struct cnnlReduceStruct* cnnlReduceDescriptor_t;

enum cnnlReduceOp_t {
  CNNL_REDUCE_ADD,
  CNNL_REDUCE_MAX,
  CNNL_REDUCE_MIN,
  CNNL_REDUCE_NORM1,
  CNNL_REDUCE_NORM2,
  CNNL_REDUCE_NORMP,
};

enum cnnlReduceIndices_t { CNNL_REDUCE_NO_INDICES, CNNL_REDUCE_ONLY_INDICES };
enum cnnlIndicesType_t { CNNL_64BIT_INDICES };
enum cnnlSoftmaxAlgorithm_t { CNNL_SOFTMAX_ACCURATE };
enum cnnlSoftmaxMode_t {
  CNNL_SOFTMAX_MODE_HIGH_DIMENSION,
  CNNL_SOFTMAX_MODE_MEDIUM_DIMENSION,
  CNNL_SOFTMAX_MODE_LOW_DIMENSION,
};

cnnlStatus_t cnnlCreateReduceDescriptor(cnnlReduceDescriptor_t* desc);
cnnlStatus_t cnnlDestroyReduceDescriptor(cnnlReduceDescriptor_t desc);
cnnlStatus_t cnnlSetReduceDescriptor_v2(cnnlReduceDescriptor_t desc, int* axes, int count,
                                        cnnlReduceOp_t op, cnnlDataType_t compute_type,
                                        cnnlNanPropagation_t, cnnlReduceIndices_t indices,
                                        cnnlIndicesType_t, float p);
cnnlStatus_t cnnlGetReduceOpWorkspaceSize_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc,
                                             cnnlTensorDescriptor_t y_desc,
                                             cnnlTensorDescriptor_t indices_desc,
                                             cnnlReduceDescriptor_t desc, size_t* size);
cnnlStatus_t cnnlReduce_v2(cnnlHandle_t handle, cnnlReduceDescriptor_t desc,
                           cnnlTensorDescriptor_t x_desc, const void* x, const void* alpha,
                           const void* beta, void* workspace, size_t workspace_size,
                           cnnlTensorDescriptor_t y_desc, void* y,
                           cnnlTensorDescriptor_t indices_desc, void* indices);

cnnlStatus_t cnnlSoftmaxForward(cnnlHandle_t handle, cnnlSoftmaxAlgorithm_t algorithm,
                                cnnlSoftmaxMode_t mode, const void* alpha,
                                cnnlTensorDescriptor_t x_desc, const void* x, const void* beta,
                                cnnlTensorDescriptor_t y_desc, void* y);
cnnlStatus_t cnnlGetCumsumWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, int dim,
                                        size_t* size);
cnnlStatus_t cnnlCumsum_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                           int dim, bool exclusive, bool reverse, cnnlNanPropagation_t,
                           cnnlTensorDescriptor_t y_desc, void* y, void* workspace,
                           size_t workspace_size);
cnnlStatus_t cnnlGetTopKTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc,
                                            int k, int dim, bool largest,
                                            cnnlTensorDescriptor_t values_desc,
                                            cnnlTensorDescriptor_t indices_desc, size_t* size);
cnnlStatus_t cnnlTopKTensor_v3(cnnlHandle_t handle, cnnlTensorDescriptor_t x_desc, const void* x,
                               int k, int dim, bool largest, bool sorted, bool stable,
                               void* workspace, size_t workspace_size,
                               cnnlTensorDescriptor_t values_desc, void* values,
                               cnnlTensorDescriptor_t indices_desc, void* indices);

// Matrix products

typedef struct cnnlMatMulStruct* cnnlMatMulDescriptor_t;
typedef struct cnnlMatMulAlgoStruct* cnnlMatMulAlgo_t;
typedef struct cnnlMatMulHeuristicResult* cnnlMatMulHeuristicResult_t;
typedef struct cnnlMatMulPrefer* cnnlMatMulPrefer_t;

enum cnnlMatMulDescAttribute_t {
  CNNL_MATMUL_ALLOW_TF32,
  CNNL_MATMUL_USE_BETA,
  CNNL_MATMUL_DESC_TRANSA,
  CNNL_MATMUL_DESC_TRANSB,
  CNNL_MATMUL_DESC_LDA,
  CNNL_MATMUL_DESC_LDB,
  CNNL_MATMUL_DESC_LDC,
  CNNL_MATMUL_DESC_COMPUTE_TYPE,
};

cnnlStatus_t cnnlCreateMatMulDescriptor(cnnlMatMulDescriptor_t* desc);
cnnlStatus_t cnnlDestroyMatMulDescriptor(cnnlMatMulDescriptor_t desc);
cnnlStatus_t cnnlCreateMatMulAlgo(cnnlMatMulAlgo_t* desc);
cnnlStatus_t cnnlDestroyMatMulAlgo(cnnlMatMulAlgo_t desc);
cnnlStatus_t cnnlCreateMatMulHeuristicResult(cnnlMatMulHeuristicResult_t* desc);
cnnlStatus_t cnnlDestroyMatMulHeuristicResult(cnnlMatMulHeuristicResult_t desc);
cnnlStatus_t cnnlSetMatMulDescAttr(cnnlMatMulDescriptor_t desc, cnnlMatMulDescAttribute_t attribute,
                                   const void* value, size_t size);
cnnlStatus_t cnnlGetMatMulAlgoHeuristic(cnnlHandle_t handle, cnnlMatMulDescriptor_t desc,
                                        cnnlTensorDescriptor_t a_desc,
                                        cnnlTensorDescriptor_t b_desc,
                                        cnnlTensorDescriptor_t c_desc,
                                        cnnlTensorDescriptor_t d_desc,
                                        cnnlMatMulPrefer_t preference, int requested,
                                        cnnlMatMulHeuristicResult_t* results, int* returned);
cnnlStatus_t cnnlGetMatMulHeuristicResult(cnnlMatMulHeuristicResult_t result, cnnlMatMulAlgo_t algo,
                                          size_t* size);
cnnlStatus_t cnnlMatMul_v2(cnnlHandle_t handle, cnnlMatMulDescriptor_t desc, cnnlMatMulAlgo_t algo,
                           const void* alpha, cnnlTensorDescriptor_t a_desc, const void* a,
                           cnnlTensorDescriptor_t b_desc, const void* b, const void* beta,
                           cnnlTensorDescriptor_t c_desc, void* c, void* workspace,
                           size_t workspace_size, cnnlTensorDescriptor_t d_desc, void* d);

typedef struct cnnlStrideBatchMatMulStruct* cnnlStrideBatchMatMulDescriptor_t;
typedef struct cnnlStrideBatchMatMulAlgoStruct* cnnlStrideBatchMatMulAlgo_t;
typedef struct cnnlStrideBatchMatMulHeuristicResult* cnnlStrideBatchMatMulHeuristicResult_t;

enum cnnlStrideBatchMatMulDescAttribute_t {
  CNNL_STRIDE_BMM_ALLOW_TF32,
  CNNL_STRIDE_BMM_COMPUTE_TYPE,
  CNNL_STRIDE_BMM_MAX_BATCH_DIM,
};

// These two are named as their neighbours are: the calls found in torch_mlu have CNNL 1's names.
cnnlStatus_t cnnlCreateStrideBatchMatMulDescriptor(cnnlStrideBatchMatMulDescriptor_t* desc);
cnnlStatus_t cnnlDestroyStrideBatchMatMulDescriptor(cnnlStrideBatchMatMulDescriptor_t desc);
cnnlStatus_t cnnlCreateStrideBatchMatMulAlgo(cnnlStrideBatchMatMulAlgo_t* desc);
cnnlStatus_t cnnlDestroyStrideBatchMatMulAlgo(cnnlStrideBatchMatMulAlgo_t desc);
cnnlStatus_t cnnlCreateStrideBatchMatMulHeuristicResult(
    cnnlStrideBatchMatMulHeuristicResult_t* desc);
cnnlStatus_t cnnlDestroyStrideBatchMatMulHeuristicResult(
    cnnlStrideBatchMatMulHeuristicResult_t desc);
cnnlStatus_t cnnlSetStrideBatchMatMulDescAttr(cnnlStrideBatchMatMulDescriptor_t desc,
                                              cnnlStrideBatchMatMulDescAttribute_t attribute,
                                              const void* value, size_t size);
cnnlStatus_t cnnlGetStrideBatchMatMulAlgoHeuristic_v2(
    cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc, cnnlTensorDescriptor_t a_desc,
    cnnlTensorDescriptor_t b_desc, cnnlTensorDescriptor_t c_desc, cnnlTensorDescriptor_t d_desc,
    bool trans_a, bool trans_b, const void* alpha, const void* beta, int m, int n, int k, int lda,
    int ldb, int ldc, int ldd, const int* batches, const int64_t* stride_a, const int64_t* stride_b,
    const int64_t* stride_c, const int64_t* stride_d, void* preference, int requested,
    cnnlStrideBatchMatMulHeuristicResult_t* results, int* returned);
cnnlStatus_t cnnlGetStrideBatchMatMulHeuristicResult(cnnlStrideBatchMatMulHeuristicResult_t result,
                                                     cnnlStrideBatchMatMulAlgo_t* algo,
                                                     size_t* size);
cnnlStatus_t cnnlStrideBatchMatMul_v3(cnnlHandle_t handle, cnnlStrideBatchMatMulDescriptor_t desc,
                                      cnnlStrideBatchMatMulAlgo_t algo, bool trans_a, bool trans_b,
                                      int m, int n, int k, const int* batches, const void* alpha,
                                      cnnlTensorDescriptor_t a_desc, const void* a, int lda,
                                      const int64_t* stride_a, cnnlTensorDescriptor_t b_desc,
                                      const void* b, int ldb, const int64_t* stride_b,
                                      const void* beta, cnnlTensorDescriptor_t c_desc, void* c,
                                      int ldc, const int64_t* stride_c, void* workspace,
                                      size_t workspace_size, cnnlTensorDescriptor_t d_desc, void* d,
                                      int ldd, const int64_t* stride_d);

}  // extern "C"
