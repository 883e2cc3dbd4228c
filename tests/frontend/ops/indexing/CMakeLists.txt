weft_test(indexing weft_sim_main weft_frontend)
