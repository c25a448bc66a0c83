# What `cmake --install` and CPack deliver.

install(TARGETS cush_module LIBRARY DESTINATION ${CUSH_MODULE_FOLDER})
install(DIRECTORY kernels/cush DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
if(NOT CUSH_SHELL)
  return()
endif()

file(GLOB_RECURSE lua_sources CONFIGURE_DEPENDS lua/*.lua)
add_custom_command(
  OUTPUT types/cush.lua
  COMMAND ${CMAKE_COMMAND} -E make_directory types
  COMMAND ${CMAKE_COMMAND} -E env --unset=CUSH_DEVICE --unset=CUSH_CHECK $<TARGET_FILE:cush> -E
          ${PROJECT_SOURCE_DIR}/scripts/definitions.lua types/cush.lua ${lua_sources}
  DEPENDS cush scripts/definitions.lua ${lua_sources}
  VERBATIM)
add_custom_target(definitions ALL DEPENDS types/cush.lua)
configure_file(docs/cush.1.in cush.1 @ONLY)

install(TARGETS cush)
install(FILES ${PROJECT_BINARY_DIR}/cush-nvcc DESTINATION ${CMAKE_INSTALL_BINDIR})
install(FILES ${PROJECT_BINARY_DIR}/cush.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/types/cush.lua DESTINATION ${CMAKE_INSTALL_DATADIR}/cush/types)
install(DIRECTORY kernels/ DESTINATION ${CMAKE_INSTALL_DATADIR}/cush/kernels FILES_MATCHING
        PATTERN "*.cu" PATTERN cush EXCLUDE PATTERN std EXCLUDE)
install(FILES README.md cmake/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN "*.in" EXCLUDE)
install(DIRECTORY scripts/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/scripts)

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME cush-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The cush authors" CACHE STRING "The maintainer that packages name")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Lua shell for CUDA, with checked kernels and a simulator")
set(CPACK_PACKAGE_DESCRIPTION [[
Make buffers, call tuned operations on them, and type your own kernels. When a
kernel is wrong, cush names the line, the thread and the element. With no GPU,
the same kernels run in its simulator.

Compiling kernels needs a CUDA toolkit of 12.8 or later, from any source:
cush --doctor says whether it finds one.]])
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
# Whatever the builder's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION interpreters)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libarchive13, libdw1, g++, binutils, libopenblas0")
# The toolkit is found at run time, and often comes from outside dpkg.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "cuda-toolkit (>= 12.8) | nvidia-cuda-toolkit (>= 12.8), lua5.4, lua-busted")
include(CPack)
