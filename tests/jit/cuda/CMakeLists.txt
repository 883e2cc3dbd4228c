if(WEFT_CUDA)
  weft_test(cuda weft_sim_main weft_frontend weft_test_support gpt2_model
            FOLDERS . ../../kernels/cuda ../../runtime/cuda)
endif()
