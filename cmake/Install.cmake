install(TARGETS outrider RUNTIME DESTINATION bin)
if(NOT SKBUILD)
  install(FILES README.md LICENSE DESTINATION share/doc/outrider)
  install(DIRECTORY docs DESTINATION share/doc/outrider)
  return()
endif()

# A wheel carries the program's libraries. An RPATH, unlike a RUNPATH, also finds theirs.
set_target_properties(outrider PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
target_link_options(outrider PRIVATE LINKER:--disable-new-dtags)
install(CODE "set(program \"$<TARGET_FILE:outrider>\")")
install(SCRIPT cmake/BundleLibraries.cmake)
