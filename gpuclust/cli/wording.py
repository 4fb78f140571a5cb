"""The library's messages, with options in the place of the keywords that they name."""

import re

AS_OPTIONS = {
    r"standardize=True": "--standardize",
    r"noise=None": "--noise none",
    r'backend="(\w+)"': r"--backend \1",
    r"them as truth=": "them with --truth",
    r"sample_size or tolerance": "--sample-size or --tolerance",
    r'The index "gap"': "--indices silhouette,gap",
}


def in_options(text: str) -> str:
    for pattern, replacement in AS_OPTIONS.items():
        text = re.sub(pattern, replacement, text)
    return text
