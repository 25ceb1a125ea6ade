"""The displays that are watched from afar: a browser and a notebook."""
