infini_extension(HCCL ascend)
