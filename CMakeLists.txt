cmake_minimum_required(VERSION 3.18)
project(cush VERSION 0.2.0 LANGUAGES C CXX)

option(CUSH_SHELL "Build the shell as well as the Lua module" ON)
option(CUSH_WERROR "Treat warnings as errors" OFF)
set(CUSH_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)

include(cmake/Dependencies.cmake)
include(cmake/Cub.cmake)

add_compile_options(-Wall -Wextra $<$<BOOL:${CUSH_WERROR}>:-Werror>)
# The simulator must round exactly as the PTX says.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing)
include(GNUInstallDirs)
set(CUSH_MODULE_FOLDER "${CMAKE_INSTALL_LIBDIR}/lua/5.4" CACHE STRING
    "Where the Lua module is installed: absolute, or under the prefix")
add_compile_definitions(_GNU_SOURCE CUSH_VERSION="${PROJECT_VERSION}"
                        CUSH_TOOLKIT_ROOT="${CUSH_TOOLKIT_ROOT}")
include_directories(src)
if(CUSH_SANITIZE)
  add_compile_options(-g -fno-omit-frame-pointer -fsanitize=${CUSH_SANITIZE}
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${CUSH_SANITIZE})
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # As a shared library beside ASan's, UBSan ignores log_path.
    add_link_options(-static-libasan -static-libubsan)
  endif()
endif()

# Lua and kernel sources are built in, so that the binary works from any folder.
foreach(folder lua kernels)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/${folder} ${folder}/*)
  list(FILTER files EXCLUDE REGEX "^types/|(^|/)\\.|~$")
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/${folder}/ OUTPUT_VARIABLE paths)
  add_custom_command(
    OUTPUT embedded_${folder}.c
    COMMAND ${CMAKE_COMMAND} -DNAME=embedded_${folder} -DFOLDER=${PROJECT_SOURCE_DIR}/${folder}
            "-DFILES=${files}" -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${paths} cmake/Embed.cmake
    VERBATIM)
endforeach()

# The engine needs neither Lua nor the toolkit. The C++ library supplies its demangler.
file(GLOB engine_sources CONFIGURE_DEPENDS src/base/*.c src/ptx/*.c src/model/*.c src/sim/*.c
     src/check/*.c)
add_library(cush_engine STATIC ${engine_sources})
target_link_libraries(cush_engine PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# Its inner loops are built for each instruction set, and chosen at run time.
function(add_lane_set name)
  add_library(${name} OBJECT src/sim/lanes/set.c)
  target_compile_definitions(${name} PRIVATE LANE_SET=${name})
  target_compile_options(${name} PRIVATE -O3 -fno-trapping-math -Wno-psabi ${ARGN})
  target_sources(cush_engine PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()
add_lane_set(lanes_portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_lane_set(lanes_avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS src/source/*.c src/compile/*.c src/device/*.c src/guard/*.c src/debug/*.c
     src/launch/*.c)
add_library(cush_core STATIC ${core_sources} embedded_kernels.c)
target_include_directories(cush_core SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cush_core PUBLIC cush_engine ${CUSH_CUB} CUDA::cudart_static ${CMAKE_DL_LIBS})

# The bindings and the Lua library, which the shell and the module share.
file(GLOB bind_sources CONFIGURE_DEPENDS src/bind/*.c)
add_library(cush_bind OBJECT ${bind_sources} embedded_lua.c)
target_include_directories(cush_bind SYSTEM PUBLIC ${LUA_INCLUDE_DIR})
target_link_libraries(cush_bind PUBLIC cush_core)
# The C++ library supplies the demangler; loading it at run time would double the start-up time.
target_link_options(cush_bind INTERFACE -static-libstdc++ -static-libgcc)

# The module takes Lua from its host. It stays loaded, since the CUDA runtime has work at exit.
add_library(cush_module MODULE src/module/module.c)
target_link_libraries(cush_module PRIVATE cush_bind)
add_dependencies(cush_module cush_cub)
target_link_options(cush_module PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(cush_module PROPERTIES LINKER_LANGUAGE CXX PREFIX "" OUTPUT_NAME cush
                                             LIBRARY_OUTPUT_DIRECTORY module)

if(CUSH_SHELL)
  file(GLOB shell_sources CONFIGURE_DEPENDS src/shell/*.c)
  add_executable(cush ${shell_sources})
  target_include_directories(cush SYSTEM PRIVATE ${READLINE_INCLUDE_DIR})
  target_link_libraries(cush PRIVATE cush_bind ${LUA_LIBRARIES} ${READLINE_LIBRARY})
  add_dependencies(cush cush_cub)
  # Lua's C modules find Lua among the exports.
  set_target_properties(cush PROPERTIES LINKER_LANGUAGE CXX ENABLE_EXPORTS ON)
  target_link_options(cush PRIVATE LINKER:--exclude-libs,libstdc++.a)
endif()

include(cmake/Runtime.cmake)
include(cmake/Install.cmake)
