weft_layer(frontend BELOW jit)
