find_package(Boost 1.75 CONFIG REQUIRED)
find_package(JPEG REQUIRED)
find_package(ONNX 1.22 CONFIG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(dlpack REQUIRED)
find_package(nlohmann_json 3 REQUIRED)

# The core is all that trains a model, and so all that `./dev run` waits for.
set(file_rooms "^(io|data)/")
weft_layer(frontend_core BELOW jit SOURCES EXCLUDE ${file_rooms})
target_link_libraries(weft_frontend_core PRIVATE Boost::headers)

weft_layer(frontend BELOW frontend_core SOURCES INCLUDE ${file_rooms} EXCLUDE /plugin/)
target_link_libraries(weft_frontend PRIVATE Boost::headers JPEG::JPEG PNG::PNG ZLIB::ZLIB
                                            dlpack::dlpack nlohmann_json::nlohmann_json)

# Only their headers: they are opened at run time.
find_path(WEFT_TIFF_INCLUDE_DIR tiffio.h REQUIRED)
find_path(WEFT_WEBP_INCLUDE_DIR webp/decode.h REQUIRED)
find_library(WEFT_TIFF_LIBRARY libtiff.so.6 REQUIRED)
find_library(WEFT_WEBP_LIBRARY libwebp.so.7 REQUIRED)
set_source_files_properties(io/images/tiff.cpp io/images/webp.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${WEFT_TIFF_INCLUDE_DIR};${WEFT_WEBP_INCLUDE_DIR}")
find_path(WEFT_ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(WEFT_ZIP_LIBRARY libzip.so.5 REQUIRED)
set_source_files_properties(io/weight_files/zip_archive.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${WEFT_ZIP_INCLUDE_DIR})

# Loops over pixels, which GCC vectorises only at this level.
set_source_files_properties(data/pixel_loops.cpp PROPERTIES COMPILE_OPTIONS -O3)

# All that touches libonnx and protobuf is in a plugin, which is opened at run time. Its structs may
# change with any release, so its name has the version.
add_library(weft_onnx_plugin MODULE)
weft_folder_sources(weft_onnx_plugin INCLUDE /plugin/)
weft_compile_options(weft_onnx_plugin)
target_include_directories(weft_onnx_plugin PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_onnx_plugin PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
target_link_options(weft_onnx_plugin PRIVATE LINKER:--as-needed,--no-undefined)
set_target_properties(weft_onnx_plugin PROPERTIES
  OUTPUT_NAME weft_onnx-${PROJECT_VERSION}
  LIBRARY_OUTPUT_DIRECTORY ${WEFT_PLUGIN_FOLDER}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(weft_frontend weft_onnx_plugin)
set_source_files_properties(io/onnx/codec.cpp PROPERTIES
  COMPILE_DEFINITIONS WEFT_ONNX_PLUGIN="$<TARGET_FILE_NAME:weft_onnx_plugin>")
