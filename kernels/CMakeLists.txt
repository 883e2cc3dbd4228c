weft_layer(kernels BELOW runtime)
