# What needs neither a GPU nor the simulated one: these tests meet the installed libraries.
if(WEFT_CUDA)
  weft_test(cuda_offline weft_jit)
endif()
