# An install script: copies the shared libraries of `program`, and their licences, into the prefix.
# The C and C++ runtimes stay the system's, because GPU drivers are loaded against those.
cmake_policy(VERSION 3.22)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+)\\.so")

set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
file(MAKE_DIRECTORY ${prefix}/lib ${prefix}/licenses)
foreach(library IN LISTS libraries)
  # A wheel holds no symbolic links, so each file takes the name that the loader asks for.
  get_filename_component(name ${library} NAME)
  file(COPY_FILE ${library} ${prefix}/lib/${name})

  execute_process(COMMAND dpkg-query --search */${name} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${prefix}/licenses/${package})
  endif()
endforeach()
