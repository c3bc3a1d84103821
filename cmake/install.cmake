# An install tree that can be moved, its CMake package, and CPack's archives of it.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/spotter)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(spotter_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib} EXPORT_NAME tool)
# Dependencies outside the system's folders, such as CUDA's or conda's, are found where the build found them.
set_target_properties(spotter_distributed PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(spotter spotter_cli spotter_distributed PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS spotter spotter_core spotter_distributed spotter_libtorch EXPORT spotter
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS spotter_cli EXPORT spotter)
get_property(plugins GLOBAL PROPERTY spotter_plugins)
foreach(plugin IN LISTS plugins)
  set_target_properties(${plugin} PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${plugin} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endforeach()
install(DIRECTORY core/include/ extensions/include/ reporters/include/ TYPE INCLUDE)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

install(EXPORT spotter NAMESPACE spotter:: FILE spotter-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(spotter-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/spotter-config.cmake ${PROJECT_BINARY_DIR}/spotter-config-version.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The Spotter project")
  set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Exact statistics and durable reports for training from C++ and CUDA")
  set(CPACK_PACKAGE_DESCRIPTION "A library, its headers and its CMake package, and the spotter tool.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/package-options.cmake)
  include(CPack)
endif()
