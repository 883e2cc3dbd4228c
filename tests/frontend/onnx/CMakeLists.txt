weft_test(onnx weft_sim_main weft_frontend)
