# What users get: all the layers as one shared library, the public headers, a CMake package and the
# `weft` command, installed or in an archive.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(weft SHARED)
add_library(weft::weft ALIAS weft)
foreach(layer runtime kernels tracer autograd jit frontend_core frontend tools)
  target_sources(weft PRIVATE $<TARGET_OBJECTS:weft_${layer}>)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${layer}/include)
    target_include_directories(weft
                               INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${layer}/include>)
    install(DIRECTORY ${layer}/include/ TYPE INCLUDE)
  endif()
endforeach()
# The layers' objects are here already; this brings what they link to.
target_link_libraries(weft PRIVATE weft_tools)
target_compile_features(weft PUBLIC cxx_std_20)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(weft PRIVATE LINKER:--version-script=${exports},--gc-sections,--no-undefined)
set_property(TARGET weft APPEND PROPERTY LINK_DEPENDS ${exports})
# That check is enough. A program's linker would repeat it, and one with a sysroot, as conda's has,
# cannot follow the library's RPATH.
target_link_options(weft INTERFACE LINKER:--allow-shlib-undefined)
# These are opened at run time, so the linker does not put their folders on the search path.
set(opened_libraries ${WEFT_TIFF_LIBRARY} ${WEFT_WEBP_LIBRARY} ${WEFT_OPENBLAS_LIBRARY}
                     ${WEFT_ZIP_LIBRARY})
list(TRANSFORM opened_libraries REPLACE "/[^/]+$" "" OUTPUT_VARIABLE opened_folders)
list(REMOVE_ITEM opened_folders ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
set_property(TARGET weft APPEND PROPERTY BUILD_RPATH ${opened_folders})
set_property(TARGET weft APPEND PROPERTY INSTALL_RPATH "$ORIGIN/weft" ${opened_folders})
set_target_properties(weft PROPERTIES
  LINKER_LANGUAGE CXX
  # Releases are compatible in source only, so the SONAME has the whole version.
  VERSION ${PROJECT_VERSION}
  INSTALL_RPATH_USE_LINK_PATH ON)

add_executable(weft_command tools/main.cpp)
weft_compile_options(weft_command)
target_include_directories(weft_command PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_command PRIVATE weft)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft_command PROPERTIES
  OUTPUT_NAME weft
  RUNTIME_OUTPUT_DIRECTORY bin
  INSTALL_RPATH "$ORIGIN/${bin_to_lib}")

set(WEFT_LIBSTDCXX "")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                  OUTPUT_VARIABLE WEFT_LIBSTDCXX OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(REAL_PATH ${WEFT_LIBSTDCXX} WEFT_LIBSTDCXX)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
configure_file(cmake/weftConfig.cmake.in package/weftConfig.cmake @ONLY)
write_basic_package_version_file(package/weftConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS weft EXPORT weftTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS weft_command)
install(TARGETS weft_onnx_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/weft)
install(EXPORT weftTargets NAMESPACE weft:: DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# A parent project has its own CPack settings.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/CarryLibraries.cmake)
  foreach(folder BINDIR LIBDIR DOCDIR)
    set(CPACK_WEFT_${folder} ${CMAKE_INSTALL_${folder}})
  endforeach()
  set(CPACK_WEFT_COMMAND_RPATH "$ORIGIN/${bin_to_lib}" "$ORIGIN/${bin_to_lib}/weft")
  set(CPACK_WEFT_OPENED_LIBRARIES ${opened_libraries})
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
