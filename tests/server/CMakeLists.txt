outrider_test(server USES cli server)
