outrider_library(test_support USES base PUBLIC GTest::gmock)
target_include_directories(outrider_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set_source_files_properties(files.cpp PROPERTIES
  COMPILE_DEFINITIONS OUTRIDER_TESTS_FOLDER="${PROJECT_SOURCE_DIR}/tests")
