weft_test(training weft_sim_main weft_frontend)
