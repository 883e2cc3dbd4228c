weft_test(tracer weft_tracer FOLDERS ir ops text recording)
