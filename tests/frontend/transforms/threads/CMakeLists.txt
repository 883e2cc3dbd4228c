weft_test(threads weft_frontend)
