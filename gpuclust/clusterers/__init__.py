"""Methods that yield labelings for a sweep."""
