weft_layer(tracer BELOW kernels)
