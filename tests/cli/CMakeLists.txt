outrider_test(cli USES cli)
