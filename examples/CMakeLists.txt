# The examples use the public API only. tests/package builds api_tour.cpp, against an installation.
find_package(CLI11 REQUIRED)

add_executable(train_resnet train_resnet.cpp)
add_executable(train_classifier train_classifier/main.cpp train_classifier/train.cpp)
add_executable(classify classify.cpp)
add_executable(gpt2 gpt2/main.cpp)
add_executable(fine_tune_onnx fine_tune_onnx/main.cpp)
foreach(name train_resnet train_classifier classify gpt2 fine_tune_onnx)
  weft_compile_options(${name})
  # Optimising the option parser would take longer than these programs run.
  target_compile_options(${name} PRIVATE -O0)
  # `./dev run` builds only the layers that train_resnet uses. That saves a sixth of a first build.
  set(library $<IF:$<STREQUAL:${name},train_resnet>,weft_frontend_core,weft::weft>)
  target_link_libraries(${name} PRIVATE ${library} CLI11::CLI11)
endforeach()

# Objects that link to nothing, since the tests use them with the static layers.
add_library(gpt2_model OBJECT gpt2/model.cpp)
weft_compile_options(gpt2_model)
target_compile_options(gpt2_model PRIVATE -O0)
target_include_directories(gpt2_model PRIVATE $<TARGET_PROPERTY:weft,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(gpt2 PRIVATE gpt2_model)

# These check their own results.
add_executable(pinn pinn.cpp)
add_executable(force_field force_field/main.cpp)
foreach(name pinn force_field)
  weft_compile_options(${name})
  target_link_libraries(${name} PRIVATE weft::weft)
  add_test(NAME ${name} COMMAND ${name})
endforeach()

# Like gpt2_model, these link to no part of Weft. They have loops over text and logits, so they are
# optimised.
find_package(nlohmann_json 3 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
add_library(llm_text STATIC llm/bpe.cpp llm/json.cpp llm/pattern.cpp llm/text.cpp llm/tokenizer.cpp)
add_library(llm_model OBJECT llm/config.cpp llm/generator.cpp llm/loading.cpp llm/lora.cpp
                             llm/model.cpp llm/sampling.cpp)
foreach(name llm_text llm_model)
  weft_compile_options(${name})
  get_target_property(sources ${name} SOURCES)
  weft_unity_groups(${name} ${sources})
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:weft,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(${name} PRIVATE nlohmann_json::nlohmann_json)
endforeach()
target_link_libraries(llm_text PRIVATE PkgConfig::PCRE2)
target_link_libraries(llm_model PUBLIC llm_text)

add_executable(llm llm/main.cpp)
weft_compile_options(llm)
target_compile_options(llm PRIVATE -O0)
target_link_libraries(llm PRIVATE llm_model weft::weft CLI11::CLI11)
