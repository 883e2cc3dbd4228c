weft_test(tracer weft_tracer FOLDERS ir ir/sizes ops text recording)
