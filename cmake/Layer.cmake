# How Weft's own targets are compiled.

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

function(weft_compile_options target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF)
  # Options structs are made to be initialised in part.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                           $<$<BOOL:${WEFT_WERROR}>:-Werror>)
  # When optimising, GCC takes the inactive alternatives of a std::variant for uninitialised reads.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endfunction()

# Has `target` compile the `ARGN` sources of each folder together, in equal groups of up to eight.
# Most of a file's time goes into instantiating the standard library's templates, which a group does
# once, in half the time. Larger groups gain little, and slow the rebuild after an edit. CMake
# leaves out a source that has options of its own.
function(weft_unity_groups target)
  if(NOT WEFT_UNITY)
    return()
  endif()
  # Relative paths let clones share objects through ccache.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                                             UNITY_BUILD_RELOCATABLE ON)
  # GCC takes the sources of a group for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set(folders "")
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "in/${folder}" folder)
    list(APPEND folders ${folder})
    list(APPEND ${folder} ${source})
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    list(LENGTH ${folder} count)
    set(index 0)
    foreach(source IN LISTS ${folder})
      math(EXPR group "${index} * ((${count} + 7) / 8) / ${count}")
      math(EXPR index "${index} + 1")
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${folder}_${group})
    endforeach()
  endforeach()
endfunction()

# Adds the current folder's sources to `target`, those under cpu/ and cuda/ only when that back end
# is on. Pairs of INCLUDE or EXCLUDE and a regular expression may follow, to select some.
function(weft_folder_sources target)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  set(filters ${ARGN})
  while(filters)
    list(POP_FRONT filters mode pattern)
    list(FILTER sources ${mode} REGEX ${pattern})
  endwhile()
  if(NOT WEFT_CPU)
    list(FILTER sources EXCLUDE REGEX "(^|/)cpu/")
  endif()
  if(NOT WEFT_CUDA)
    list(FILTER sources EXCLUDE REGEX "(^|/)cuda/")
  endif()
  target_sources(${target} PRIVATE ${sources})
  weft_unity_groups(${target} ${sources})
endfunction()

# Makes the current folder the static library weft_<name>, on top of the layer BELOW. SOURCES goes
# to weft_folder_sources().
function(weft_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" BELOW SOURCES)
  add_library(weft_${name} STATIC)
  weft_folder_sources(weft_${name} ${arg_SOURCES})
  weft_compile_options(weft_${name})
  # Only what the installed headers declare is visible outside the shared library.
  set_target_properties(weft_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden
                                                VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR}
                                                 ${CMAKE_CURRENT_SOURCE_DIR}/include)
  if(arg_BELOW)
    target_link_libraries(weft_${name} PUBLIC weft_${arg_BELOW})
  endif()
endfunction()
