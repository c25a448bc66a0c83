# Sets CUSH_CUB to the library that nvcc makes of src/device/cub.cu, and adds the target cush_cub.
set(CUSH_CUB_LIBRARY "" CACHE FILEPATH "Another build's libcush_cub.a, to save making it again")
set(CUSH_ARCHITECTURES "" CACHE STRING
    "GPUs to build sort and scan for, such as 80;90. By default this machine's, or else 90")

if(CUSH_CUB_LIBRARY)
  set(CUSH_CUB ${CUSH_CUB_LIBRARY})
  add_custom_target(cush_cub)
  return()
endif()

execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-code OUTPUT_VARIABLE known)
set(architectures ${CUSH_ARCHITECTURES})
if(NOT architectures)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE present ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" present "${present}")
  foreach(capability ${present})
    string(REPLACE "." "" architecture ${capability})
    if(known MATCHES "sm_${architecture}\n")
      list(APPEND architectures ${architecture})
    endif()
  endforeach()
endif()
if(NOT architectures)
  set(architectures 90)
endif()
list(REMOVE_DUPLICATES architectures)

# On any other GPU, the driver builds this PTX at the first sort or scan, and keeps the result.
set(oldest 75)
if(known MATCHES "sm_70\n")
  set(oldest 70)
endif()
set(targets -gencode=arch=compute_${oldest},code=compute_${oldest} -Wno-deprecated-gpu-targets)
foreach(architecture ${architectures})
  list(APPEND targets -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()

set(CUSH_CUB ${PROJECT_BINARY_DIR}/libcush_cub.a)
set(sources src/device/cub.cu src/device/cub.h src/device/algorithms.h src/base/dtype.h)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/)
add_custom_command(
  OUTPUT ${CUSH_CUB}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -lib -std=c++17 -O1 --threads 0 ${targets}
          -ccbin ${CMAKE_CXX_COMPILER} -allow-unsupported-compiler -DCCCL_DISABLE_NVTX
          -Xcompiler=-fPIC,-fvisibility=hidden -Xfatbin=-compress-all -I${PROJECT_SOURCE_DIR}/src
          ${PROJECT_SOURCE_DIR}/src/device/cub.cu -o ${CUSH_CUB}
  DEPENDS ${sources}
  COMMENT "Building CUB's sort and scan, which takes a minute or two"
  VERBATIM)
add_custom_target(cush_cub DEPENDS ${CUSH_CUB})
