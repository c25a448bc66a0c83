# The runtime that whole programs are linked with, and the headers that they are built with. The shell,
# the module and the runtime find one another by relative paths, so an installation can be moved.
set(runtime_folder ${CMAKE_INSTALL_FULL_LIBDIR}/cush)
get_filename_component(module_folder ${CUSH_MODULE_FOLDER} ABSOLUTE BASE_DIR ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH from_shell ${CMAKE_INSTALL_FULL_BINDIR} ${runtime_folder})
file(RELATIVE_PATH from_module ${module_folder} ${runtime_folder})
file(RELATIVE_PATH to_shell ${runtime_folder} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(src/bind/process.c PROPERTIES COMPILE_DEFINITIONS
    "CUSH_RUNTIME_FROM_SHELL=\"${from_shell}\";CUSH_RUNTIME_FROM_MODULE=\"${from_module}\"")
if(CUSH_SHELL)
  file(CREATE_LINK cush ${PROJECT_BINARY_DIR}/cush-nvcc SYMBOLIC)
endif()

# It takes the place of a sanitizer's runtime, so a sanitized build uses the plain build's.
if(CUSH_SANITIZE OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

file(GLOB runtime_sources CONFIGURE_DEPENDS src/runtime/*.c src/runtime/gpu/*.c src/source/*.c
     src/guard/*.c)
list(FILTER runtime_sources EXCLUDE REGEX "/guard/(load|run)\\.c$")
add_library(cush_runtime SHARED ${runtime_sources})
target_include_directories(cush_runtime SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(cush_runtime PRIVATE CUSH_SHELL_FROM_RUNTIME="${to_shell}")
target_link_libraries(cush_runtime PRIVATE cush_engine ${CMAKE_DL_LIBS})
target_link_options(cush_runtime PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,defs LINKER:-z,now)
# With no soname, a program remembers the library's whole path, whoever links it.
set_target_properties(cush_runtime PROPERTIES LINKER_LANGUAGE CXX NO_SONAME ON
                                              LIBRARY_OUTPUT_DIRECTORY runtime)

# On a GPU the shell preloads this, so that the program's calls reach NVIDIA's libraries.
add_custom_command(
  OUTPUT runtime/libcush_gpu.so
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DRUNTIME=$<TARGET_FILE:cush_runtime> -DOUTPUT=forwarders.s
          -P ${PROJECT_SOURCE_DIR}/cmake/Forwarders.cmake
  COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib -o runtime/libcush_gpu.so forwarders.s
  DEPENDS cush_runtime cmake/Forwarders.cmake
  VERBATIM)
add_custom_target(cush_gpu ALL DEPENDS runtime/libcush_gpu.so)

foreach(header crt/host_runtime.h cush_host.h cush_removed.h)
  configure_file(src/runtime/include/${header} runtime/include/${header} COPYONLY)
endforeach()
# For cush-nvcc: of the paths in nvcc's link step, CMake keeps only those of archives. LuaRocks cannot install a link.
if(CUSH_SHELL)
  file(CREATE_LINK libcush_runtime.so ${PROJECT_BINARY_DIR}/runtime/libcush_runtime.a SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/runtime/libcush_runtime.a DESTINATION ${CMAKE_INSTALL_LIBDIR}/cush)
endif()
install(FILES ${PROJECT_BINARY_DIR}/runtime/libcush_gpu.so DESTINATION ${CMAKE_INSTALL_LIBDIR}/cush)
install(TARGETS cush_runtime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/cush)
install(DIRECTORY src/runtime/include DESTINATION ${CMAKE_INSTALL_LIBDIR}/cush)
