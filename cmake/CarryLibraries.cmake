# CPack runs this on the installed files, before it packs them. It makes them self-contained: the
# libraries that libweft needs go into lib/weft, with their licences, and every search path becomes
# relative. Of what Weft opens at run time, the image codecs and ONNX's library are among them, and
# NVIDIA's libraries and MPI are not.
cmake_minimum_required(VERSION 3.25...4.4)

set(libraries ${CPACK_TEMPORARY_DIRECTORY}/${CPACK_WEFT_LIBDIR})
set(library ${libraries}/libweft.so.${CPACK_PACKAGE_VERSION})
set(plugin ${libraries}/weft/libweft_onnx-${CPACK_PACKAGE_VERSION}.so)
set(notices ${CPACK_TEMPORARY_DIRECTORY}/${CPACK_WEFT_DOCDIR}/third-party)
# Conda's packages of what is inside libweft, from headers or static libraries.
set(compiled_in "^(cli11|dlpack|libboost-headers|llvmdev|nlohmann_json|spdlog)-[0-9]")

set(in_system "^(/usr)?/lib(64)?/")

# What libweft, its plugin and the further libraries that are given need.
function(find_needed result)
  set(CMAKE_OBJDUMP ${CPACK_OBJDUMP_EXECUTABLE})
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${library} ${ARGN} MODULES ${plugin}
       RESOLVED_DEPENDENCIES_VAR ${result} POST_EXCLUDE_REGEXES ${in_system})
  return(PROPAGATE ${result})
endfunction()

# Copies the licence of the conda package that the JSON `record` describes, and lists it.
function(add_notice prefix record)
  foreach(field name version build license extracted_package_dir)
    string(JSON ${field} GET "${record}" ${field})
  endforeach()
  file(GLOB texts ${extracted_package_dir}/info/licenses/*)
  # GCC's packages install theirs.
  string(REGEX MATCHALL "\"share/licenses/[^\"]+" installed "${record}")
  list(TRANSFORM installed REPLACE "^\"" "${prefix}/")
  if(NOT texts AND NOT installed)
    message(WARNING "No licence text for ${name}: conda's package cache has been cleaned")
  endif()
  file(COPY ${texts} ${installed} DESTINATION ${notices}/${name} NO_SOURCE_PERMISSIONS)
  file(APPEND ${notices}/README.md "| ${name} | ${version} ${build} | ${license} |\n")
endfunction()

function(add_notices)
  file(WRITE ${notices}/README.md [[
# Third-party software

Weft carries these packages' libraries unchanged, in lib/weft, or has their code inside libweft.
Each folder here has one's licence. A package's recipe, which names its source, is in conda-forge.

| Package | Version and build | Licence |
|---|---|---|
]])
  set(unlisted ${ARGN})
  set(prefixes ${ARGN})
  list(TRANSFORM prefixes REPLACE "/lib/[^/]+$" "")
  list(REMOVE_DUPLICATES prefixes)
  foreach(prefix IN LISTS prefixes)
    file(GLOB records RELATIVE ${prefix}/conda-meta ${prefix}/conda-meta/*.json)
    foreach(name IN LISTS records)
      file(READ ${prefix}/conda-meta/${name} record)
      string(REGEX MATCHALL "\"lib/[^/\"]+" files "${record}")
      list(TRANSFORM files REPLACE "^\"" "${prefix}/")
      set(before "${unlisted}")
      list(REMOVE_ITEM unlisted ${files})
      if(NOT unlisted STREQUAL before OR name MATCHES "${compiled_in}")
        add_notice(${prefix} "${record}")
      endif()
    endforeach()
  endforeach()
  if(unlisted)
    message(WARNING "No licence text for these, which are not conda's: ${unlisted}")
  endif()
endfunction()

set(opened ${CPACK_WEFT_OPENED_LIBRARIES})
list(FILTER opened EXCLUDE REGEX ${in_system})
find_needed(needed ${opened})
set(originals "")
foreach(file IN LISTS needed opened)
  cmake_path(NORMAL_PATH file)
  file(COPY ${file} DESTINATION ${libraries}/weft FOLLOW_SYMLINK_CHAIN)
  file(REAL_PATH ${file} original)
  list(APPEND originals ${original})
endforeach()
add_notices(${originals})

# The linker, and conda's compiler on its own, have added the folders that the libraries came from.
# RPATH_SET is what CMake's own install scripts use.
file(RPATH_SET FILE ${library} NEW_RPATH "$ORIGIN/weft")
file(RPATH_SET FILE ${plugin} NEW_RPATH "$ORIGIN")
string(REPLACE ";" ":" command_rpath "${CPACK_WEFT_COMMAND_RPATH}")
file(RPATH_SET FILE ${CPACK_TEMPORARY_DIRECTORY}/${CPACK_WEFT_BINDIR}/weft
     NEW_RPATH ${command_rpath})

list(TRANSFORM opened REPLACE "^.*/" "${libraries}/weft/")
find_needed(needed ${opened})
foreach(file IN LISTS needed)
  cmake_path(IS_PREFIX libraries ${file} NORMALIZE carried)
  if(NOT carried)
    message(FATAL_ERROR "The archive would still need ${file}")
  endif()
endforeach()
