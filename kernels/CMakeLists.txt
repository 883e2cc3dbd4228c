weft_layer(kernels BELOW runtime)

if(WEFT_CPU)
  find_package(dnnl 3 CONFIG REQUIRED)
  target_link_libraries(weft_kernels PRIVATE DNNL::dnnl)
endif()
