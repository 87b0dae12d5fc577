outrider_test(drafters USES cli)
