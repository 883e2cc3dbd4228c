weft_test(compiler weft_jit)
