weft_test(autograd weft_sim_main weft_frontend)
# Anomaly mode finds the user's line in the debug information.
set_source_files_properties(anomaly_test.cpp PROPERTIES COMPILE_OPTIONS -g1)
target_compile_definitions(autograd_test PRIVATE WEFT_HAS_STACKTRACE=$<BOOL:${WEFT_HAS_STACKTRACE}>)
