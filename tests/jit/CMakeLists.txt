weft_test(jit weft_test_support)
