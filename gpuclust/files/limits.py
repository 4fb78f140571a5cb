"""The limit on the width of a table that is read column by column."""

# Each column takes a fixed time and memory to read and classify, however few rows it has.
MAX_COLUMNS = 100_000


def check_column_count(column_count: int, name: str) -> None:
    if column_count > MAX_COLUMNS:
        raise ValueError(
            f"{name} has {column_count:,} columns, but at most {MAX_COLUMNS:,} are read. If its rows are the features, "
            "transpose it. Otherwise save the features alone as .npy or sparse .npz, which have no such limit."
        )
