if(WEFT_CPU)
  weft_test(cpu weft_test_support FOLDERS . products)
  set_source_files_properties(products/reference.cpp PROPERTIES COMPILE_OPTIONS -O2)
endif()
