outrider_test(shards USES cli)
