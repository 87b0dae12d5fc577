outrider_test(backend SUITE op_suite USES backend_fixtures)
