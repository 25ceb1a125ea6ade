"""Who owns each resource, from `share` to `close`. Every front calls this, and nothing below it."""
