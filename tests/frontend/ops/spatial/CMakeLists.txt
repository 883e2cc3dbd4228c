weft_test(spatial weft_sim_main weft_frontend)
