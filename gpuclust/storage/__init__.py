"""Writing files safely, and the directory format of saved runs. It knows nothing of clusterings."""
