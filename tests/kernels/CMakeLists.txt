weft_test(kernels weft_kernels)
