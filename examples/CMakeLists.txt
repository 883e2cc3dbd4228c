# The examples use the public API only. tests/package builds api_tour.cpp, against an installation.
find_package(CLI11 REQUIRED)

foreach(name train_resnet classify)
  add_executable(${name} ${name}.cpp)
  weft_compile_options(${name})
  # Optimising the option parser would take longer than these programs run.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE weft::weft CLI11::CLI11)
endforeach()

add_executable(pinn pinn.cpp)
weft_compile_options(pinn)
target_link_libraries(pinn PRIVATE weft::weft)
add_test(NAME pinn COMMAND pinn)
