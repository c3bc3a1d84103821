# CPack reads this for each kind of package. Its own scan for a .deb's dependencies would take in the CUDA module's, but
# the package works without CUDA.

if(CPACK_GENERATOR STREQUAL DEB)
  list(GET CPACK_INSTALL_CMAKE_PROJECTS 0 build)
  file(WRITE ${build}/shlibdeps/debian/control "")
  file(GLOB libraries ${build}/lib/libspotter.so ${build}/lib/libspotter_blas.so)
  execute_process(COMMAND dpkg-shlibdeps -O --ignore-missing-info ${libraries}
    WORKING_DIRECTORY ${build}/shlibdeps OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
    COMMAND_ERROR_IS_FATAL ANY)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
  string(REPLACE "shlibs:Depends=" "" CPACK_DEBIAN_PACKAGE_DEPENDS "${found}")
endif()
