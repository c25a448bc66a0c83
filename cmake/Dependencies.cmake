# Finds Lua, Readline, libdw and the CUDA toolkit, and sets CUSH_TOOLKIT_ROOT.
find_package(Threads REQUIRED)
if(CUSH_SHELL)
  find_package(Lua 5.4 EXACT REQUIRED)
  find_path(READLINE_INCLUDE_DIR readline/readline.h REQUIRED)
  find_library(READLINE_LIBRARY readline REQUIRED)
else()
  # The module needs Lua's headers alone.
  find_package(Lua 5.4 EXACT QUIET)
  if(NOT LUA_VERSION_STRING MATCHES "^5\\.4")
    message(FATAL_ERROR "cush needs the headers of Lua 5.4. Pass -DLUA_INCLUDE_DIR=FOLDER.")
  endif()
endif()

# libdw is loaded at run time, so its headers are enough.
find_path(LIBDW_INCLUDE_DIR elfutils/libdw.h)
if(LIBDW_INCLUDE_DIR)
  set_source_files_properties(src/source/debuginfo.c src/source/scopes.c PROPERTIES
                              COMPILE_DEFINITIONS CUSH_HAS_LIBDW
                                                                 INCLUDE_DIRECTORIES ${LIBDW_INCLUDE_DIR})
else()
  message(WARNING "Without the headers of elfutils' libdw, findings will not name local arrays.")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Toolkit.cmake)
if(NOT CUSH_TOOLKIT_ROOT)
  message(FATAL_ERROR "cush needs the CUDA toolkit, 12.8 or later, with NVRTC and the cuRAND "
                      "headers, but no GPU. Pass -DCUDAToolkit_ROOT=FOLDER, or let scripts/run "
                      "install one.")
endif()
if(CUDAToolkit_ROOT)
  get_filename_component(chosen_root "${CUDAToolkit_ROOT}" ABSOLUTE)
  if(NOT chosen_root STREQUAL CUSH_TOOLKIT_ROOT)
    message(WARNING "${chosen_root} holds no complete CUDA toolkit of 12.8 or later; "
                    "using ${CUSH_TOOLKIT_ROOT}")
  endif()
endif()

# FindCUDAToolkit would keep the paths of a toolkit that is no longer the one in use.
if(NOT CUSH_TOOLKIT_ROOT STREQUAL "${CUSH_LAST_TOOLKIT_ROOT}")
  get_directory_property(cached CACHE_VARIABLES)
  list(FILTER cached INCLUDE REGEX "^CUDA(Toolkit)?_")
  list(REMOVE_ITEM cached CUDAToolkit_ROOT)
  foreach(name ${cached})
    unset(${name} CACHE)
  endforeach()
  set(CUSH_LAST_TOOLKIT_ROOT "${CUSH_TOOLKIT_ROOT}" CACHE INTERNAL "")
endif()
set(CUDAToolkit_ROOT "${CUSH_TOOLKIT_ROOT}")
find_package(CUDAToolkit 12.8 REQUIRED)
