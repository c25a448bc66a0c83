# The libFuzzer targets, and cush's own code with their instrumentation. scripts/fuzz builds them.
cmake_minimum_required(VERSION 3.18)
project(cush_fuzz LANGUAGES C CXX)
get_filename_component(root ${PROJECT_SOURCE_DIR}/../.. ABSOLUTE)

set(CMAKE_BUILD_TYPE Fuzz)
set(CMAKE_C_FLAGS_FUZZ -O1)
set(CUSH_SHELL OFF CACHE BOOL "")
set(CUSH_SANITIZE address,undefined,fuzzer-no-link CACHE STRING "")
add_subdirectory(${root} cush EXCLUDE_FROM_ALL)

# Tracing every comparison that a simulated kernel makes is slow, and finds nothing.
file(GLOB running ${root}/src/sim/*.c ${root}/src/check/*.c)
set_property(SOURCE ${running} DIRECTORY ${root} APPEND
             PROPERTY COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)

function(add_target name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${root}/src)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE FOLDER="${PROJECT_SOURCE_DIR}" TARGET="${name}")
  target_compile_options(${name} PRIVATE -g -Wall -Wextra -fsanitize=address,undefined)
  target_link_options(${name} PRIVATE -fsanitize=address,undefined,fuzzer)
  target_link_libraries(${name} PRIVATE cush_core)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

add_target(ptx ptx.c ptx_mutator.c)
add_target(source source.c)

find_package(Lua 5.4 EXACT REQUIRED)
foreach(name npy image words)
  add_target(${name} script.c)
  target_link_libraries(${name} PRIVATE cush_bind ${LUA_LIBRARIES})
endforeach()
