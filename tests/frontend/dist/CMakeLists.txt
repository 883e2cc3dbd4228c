# The program also starts itself under mpirun: see launch_test.cpp.
weft_test(dist weft_sim_main weft_frontend)
set_source_files_properties(launch_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "WEFT_MPIRUN=\"$<$<BOOL:${WEFT_MPI}>:${MPIRUN}>\";WEFT_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
target_compile_definitions(dist_test PRIVATE WEFT_WITH_NCCL=$<BOOL:${WEFT_NCCL}>)
