outrider_test(weights USES backend_fixtures)
# These tests spend their time on loops over weights.
target_compile_options(weights_test PRIVATE -O1)
