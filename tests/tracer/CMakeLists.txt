weft_test(tracer weft_tracer)
