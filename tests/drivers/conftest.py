"""These tests need the root that `run` makes, so pytest collects them only when their file is named."""

collect_ignore_glob = ["*"]
