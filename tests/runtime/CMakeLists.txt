weft_test(runtime weft_runtime FOLDERS base types memory)
