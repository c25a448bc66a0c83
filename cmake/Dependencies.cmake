# Finds Lua, Readline and the CUDA toolkit, and sets CUSH_TOOLKIT_ROOT.
find_package(Threads REQUIRED)
find_package(Lua 5.4 EXACT REQUIRED)
find_path(READLINE_INCLUDE_DIR readline/readline.h REQUIRED)
find_library(READLINE_LIBRARY readline REQUIRED)

find_package(CUDAToolkit 12.8 QUIET)
if(NOT CUDAToolkit_FOUND)
  message(FATAL_ERROR "cush needs the CUDA toolkit, 12.8 or later, but no GPU. "
                      "Pass -DCUDAToolkit_ROOT=FOLDER, or let scripts/run install one.")
endif()
get_filename_component(CUSH_TOOLKIT_ROOT ${CUDAToolkit_BIN_DIR} DIRECTORY)
