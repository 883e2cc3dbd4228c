if(WEFT_CPU)
  weft_test(process weft_sim_main weft_frontend)
endif()
