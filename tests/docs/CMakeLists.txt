# The manual: its links lead somewhere, its C++ compiles, and its tutorial works.
set(checker ${CMAKE_CURRENT_SOURCE_DIR}/pages.py)
add_test(NAME docs_links COMMAND Python3::Interpreter ${checker} links)
add_test(NAME docs_excerpts COMMAND Python3::Interpreter ${checker} excerpts)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*/*.md)
add_custom_command(OUTPUT tutorial.cpp snippets.cpp
                   COMMAND Python3::Interpreter ${checker} extract ${CMAKE_CURRENT_BINARY_DIR}
                   DEPENDS ${checker} ${pages})
add_executable(tutorial tutorial.cpp snippets.cpp)
weft_compile_options(tutorial)
# A block may define what only the prose uses, and may hide a name of the context.
target_compile_options(tutorial PRIVATE -O0 -Wno-unused -Wno-shadow)
target_include_directories(tutorial PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tutorial PRIVATE weft::weft)

# The interpreter would take minutes over it.
if(WEFT_CPU)
  add_test(NAME docs_tutorial
           COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/run_tutorial.py
                   $<TARGET_FILE:tutorial> $<TARGET_FILE:weft_command>)
endif()
