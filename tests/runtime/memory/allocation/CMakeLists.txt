weft_test(allocation weft_sim_main weft_frontend)
# The linker sends the layers' calls of these to shortage.cpp. _Znwm is operator new.
target_link_options(allocation_test PRIVATE LINKER:--wrap=posix_memalign,--wrap=mmap,--wrap=_Znwm)
