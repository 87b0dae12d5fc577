outrider_test(grammar USES grammar request)

# For tests/e2e/test_structured_output.py.
add_executable(grammar_driver driver/main.cpp)
target_link_libraries(grammar_driver PRIVATE outrider_grammar outrider_test_support
  outrider_warnings)
set_target_properties(grammar_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
