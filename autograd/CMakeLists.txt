weft_layer(autograd BELOW tracer)
