weft_test(nn weft_frontend FOLDERS . ../models)
