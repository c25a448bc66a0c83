# Sets CUSH_TOOLKIT_ROOT to the first CUDA toolkit that has all that cush needs, or to nothing.
# Run as a script (cmake -P), it prints that folder.
cmake_minimum_required(VERSION 3.18)

function(cush_toolkit_is_usable root result)
  set(${result} FALSE PARENT_SCOPE)
  foreach(part include/nvrtc.h include/cuda_runtime.h include/curand_kernel.h
               lib*/libcudart_static.a lib*/libnvrtc.so.*)
    string(REPLACE "lib*/" "lib/*-linux-gnu/" multiarch_part ${part})
    file(GLOB found "${root}/${part}" "${root}/targets/*/${part}" "${root}/${multiarch_part}")
    if(NOT found)
      return()
    endif()
  endforeach()
  execute_process(COMMAND "${root}/bin/nvcc" --version OUTPUT_VARIABLE about ERROR_QUIET)
  if(about MATCHES "release ([0-9]+\\.[0-9]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12.8)
    set(${result} TRUE PARENT_SCOPE)
  endif()
endfunction()

function(cush_find_toolkit result)
  string(REGEX REPLACE "/bin/*(:|$)" ";" beside_path "$ENV{PATH}")
  string(REGEX REPLACE "[^;]*:" "" beside_path "${beside_path}")
  file(GLOB versioned /usr/local/cuda-*)
  list(SORT versioned COMPARE NATURAL ORDER DESCENDING)
  # scripts/setup.sh installs into this folder.
  set(data_home "$ENV{XDG_DATA_HOME}")
  if(NOT data_home MATCHES "^/")
    set(data_home "$ENV{HOME}/.local/share")
  endif()

  set(${result} "" PARENT_SCOPE)
  foreach(root ${CUDAToolkit_ROOT} $ENV{CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH}
               ${beside_path} /usr/local/cuda ${versioned} /opt/cuda "${data_home}/cush/cuda")
    cush_toolkit_is_usable("${root}" is_usable)
    if(is_usable)
      get_filename_component(root "${root}" ABSOLUTE)
      set(${result} "${root}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

cush_find_toolkit(CUSH_TOOLKIT_ROOT)
if(CMAKE_SCRIPT_MODE_FILE)
  execute_process(COMMAND ${CMAKE_COMMAND} -E echo "${CUSH_TOOLKIT_ROOT}")
endif()
