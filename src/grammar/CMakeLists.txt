include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

outrider_library(grammar USES base text parsers PRIVATE xgrammar ${PCRE2_LIBRARY})
target_include_directories(outrider_grammar SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR})

# These run for each token of the vocabulary.
set_source_files_properties(match/machine.cpp match/masks.cpp match/text_rule.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
