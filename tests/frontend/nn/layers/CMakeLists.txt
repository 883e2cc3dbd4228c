weft_test(layers weft_sim_main weft_frontend gpt2_model)
