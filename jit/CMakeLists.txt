weft_layer(jit BELOW autograd)
