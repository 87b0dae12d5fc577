outrider_test(engine USES cli)
