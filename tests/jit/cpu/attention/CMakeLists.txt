if(WEFT_CPU)
  weft_test(attention weft_frontend weft_test_support)
endif()
