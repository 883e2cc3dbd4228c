# The tests that depend on the instruction set again, as on a processor with AVX2 and on one with
# little more than SSE2. oneDNN has a limit of its own, and none below SSE4.1.
if(NOT WEFT_CPU)
  return()
endif()

function(weft_target_tests name target onednn seeds)
  add_test(NAME ${name}_graphs COMMAND jit_test --gtest_filter=RandomGraphs.*)
  # The suite's other tests choose each target themselves.
  add_test(NAME ${name}_libraries COMMAND cpu_test --gtest_filter=-Cpu/*)
  add_test(NAME ${name}_table
           COMMAND ops_test --gtest_filter=*Jitted/convolutions:*Jitted/pools:*Jitted/reductions)
  set(settings WEFT_CPU_TARGET=${target} ONEDNN_MAX_CPU_ISA=${onednn} WEFT_NUM_THREADS=3
               WEFT_TEST_SEEDS=${seeds})
  set_tests_properties(${name}_graphs ${name}_libraries ${name}_table PROPERTIES
                       ENVIRONMENT "${settings}" SKIP_REGULAR_EXPRESSION "this processor lacks")
endfunction()

weft_target_tests(avx2 x86-64-v3 AVX2 1000:100)
weft_target_tests(baseline x86-64 SSE41 2000:100)
