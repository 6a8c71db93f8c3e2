infini_extension(CNCL cambricon)
