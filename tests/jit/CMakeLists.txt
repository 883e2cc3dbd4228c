weft_test(jit weft_test_support FOLDERS . reference)
weft_test(compiler weft_jit FOLDERS loop plan passes fusion planning)
