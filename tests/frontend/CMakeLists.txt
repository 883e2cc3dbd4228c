weft_test(frontend weft_sim_main weft_frontend FOLDERS . tensor)
