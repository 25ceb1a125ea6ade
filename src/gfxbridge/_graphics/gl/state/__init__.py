"""The host program's GL state: what we borrow of it, and how it is given back."""
