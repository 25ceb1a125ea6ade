"""The graphics APIs. Each identifies its adapter, describes resources and moves bytes; none knows compute."""
