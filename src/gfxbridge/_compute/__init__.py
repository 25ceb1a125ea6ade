"""The compute APIs. Each lists devices, makes memory and wraps it as arrays; none knows graphics."""
