weft_test(ops weft_sim_main weft_frontend)
