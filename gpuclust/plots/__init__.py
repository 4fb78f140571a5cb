"""Drawing, from plain arrays. matplotlib is imported at the first plot."""
