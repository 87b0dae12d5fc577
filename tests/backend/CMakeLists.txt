outrider_test(backend USES backend_fixtures)
