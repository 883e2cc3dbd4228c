# A user's project. The tests copy it, and examples/api_tour.cpp, out of the checkout.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES CXX)

if(WEFT_URL)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${WEFT_URL} GIT_TAG ${WEFT_COMMIT})
  FetchContent_MakeAvailable(weft)
else()
  # A project that asks for the first release accepts every later one.
  find_package(weft 1.0 REQUIRED)
endif()

add_executable(app api_tour.cpp)
add_executable(codecs codecs.cpp)
add_executable(onnx onnx.cpp)
set_target_properties(onnx PROPERTIES ENABLE_EXPORTS ON)
foreach(program app codecs onnx)
  target_link_libraries(${program} PRIVATE weft::weft ${CMAKE_DL_LIBS})
  target_compile_options(${program} PRIVATE -Wall -Wextra -Werror)
  set_target_properties(${program} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/weft")
  install(TARGETS ${program})
endforeach()
