weft_test(fuzz weft_fuzz_targets)
