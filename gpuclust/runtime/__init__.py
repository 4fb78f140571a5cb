"""Settings, progress and the place where array code runs. Every other layer builds on this one."""
