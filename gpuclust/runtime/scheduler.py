"""Queries to the scheduler of a Dask client."""

from typing import Any


def get_workers(client: Any) -> dict[str, Any]:
    """Return the scheduler's record of each worker, by address. Raise ``ConnectionError`` if it is unreachable."""
    try:
        # A client that has lost its scheduler returns an empty or outdated record.
        workers = client.scheduler_info(n_workers=-1).get("workers") if client.status == "running" else None
    except (OSError, RuntimeError) as error:
        raise _make_connection_error(client) from error
    if workers is None:
        raise _make_connection_error(client)
    return workers


def _make_connection_error(client: Any) -> ConnectionError:
    return ConnectionError(
        f"The Dask client has no connection to its scheduler (client status: {client.status}). Restart the scheduler "
        "if it has stopped, and connect a new client. A run with a checkpoint then resumes."
    )
