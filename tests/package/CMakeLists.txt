# Uses Weft as another project would. docs/internals/development.md says what each test does.
set(consume Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/consume.py)
set(shipped ${CMAKE_CURRENT_BINARY_DIR}/shipped)
set(toolchain "-G${CMAKE_GENERATOR}" -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
set(fetch_options ${toolchain})
foreach(name CMAKE_C_COMPILER CMAKE_CXX_COMPILER_LAUNCHER CMAKE_LINKER_TYPE WEFT_WERROR WEFT_CPU
             WEFT_CUDA)
  if(DEFINED ${name})
    list(APPEND fetch_options -D${name}=${${name}})
  endif()
endforeach()

add_test(NAME package COMMAND ${consume} archive ${shipped} ${PROJECT_BINARY_DIR} ${toolchain}
                              "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}")
add_test(NAME package_alone COMMAND ${consume} alone ${shipped})
add_test(NAME package_fetch COMMAND ${consume} fetch ${fetch_options})
set_tests_properties(package PROPERTIES FIXTURES_SETUP shipped)
set_tests_properties(package_alone PROPERTIES FIXTURES_REQUIRED shipped)

cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_folder)
set_tests_properties(package package_alone package_fetch PROPERTIES
  SKIP_RETURN_CODE 77 ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${cmake_folder})
