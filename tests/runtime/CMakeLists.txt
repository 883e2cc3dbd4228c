weft_test(runtime weft_runtime)
