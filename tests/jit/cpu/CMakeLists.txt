if(WEFT_CPU)
  weft_test(cpu weft_test_support FOLDERS . products)
endif()
