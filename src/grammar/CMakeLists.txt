include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

outrider_library(grammar USES base text parsers PRIVATE xgrammar)
