# What `cmake --install` gives: the header, the library, microtask.pc and a CMake package, and for
# an editor the Lua sources, which have the types and the plug-in.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/microtask)
set(pkgconfig_folder ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(TARGETS microtask EXPORT microtask-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES csrc/include/microtask.h csrc/include/microtask_module.h TYPE INCLUDE)
install(DIRECTORY lua/ DESTINATION ${CMAKE_INSTALL_DATADIR}/microtask/types)
install(EXPORT microtask-targets NAMESPACE microtask:: DESTINATION ${package_folder})

write_basic_package_version_file(microtask-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/microtask-config.cmake.in microtask-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/microtask-config.cmake
              ${PROJECT_BINARY_DIR}/microtask-config-version.cmake
        DESTINATION ${package_folder})

# The prefix is found from the file's own place, so that `--prefix` works at install time.
file(RELATIVE_PATH prefix_from_pkgconfig /${pkgconfig_folder} /)
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})
list(JOIN LUA_LIBRARIES " " lua_libraries)
configure_file(cmake/microtask.pc.in microtask.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/microtask.pc DESTINATION ${pkgconfig_folder})
