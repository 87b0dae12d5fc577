outrider_test(weights SUITE weights_suite USES backend_fixtures)
# These tests spend their time on loops over weights.
target_compile_options(weights_suite PRIVATE -O1)
