weft_test(ops weft_frontend)
