if(WEFT_CPU)
  weft_test(cpu weft_jit)
endif()
