from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuclust import config_context, get_config, set_config


def test_a_block_restores_the_settings_even_after_an_error():
    before = get_config()

    def change_and_fail():
        with config_context(threads=3):
            set_config(working_memory=1)
            assert get_config() == before | {"threads": 3, "working_memory": 1}
            raise KeyError

    with pytest.raises(KeyError):
        change_and_fail()
    assert get_config() == before


def test_other_threads_see_the_process_but_not_the_block():
    set_config(working_memory=7)
    try:
        with config_context(threads=3), ThreadPoolExecutor(1) as pool:
            seen = pool.submit(get_config).result()
    finally:
        set_config(working_memory=256)
    assert (seen["working_memory"], seen["threads"]) == (7, None)


def test_the_environment_gives_the_default_backend(monkeypatch):
    monkeypatch.delenv("GPUCLUST_BACKEND")
    assert get_config()["backend"] == "auto"
    monkeypatch.setenv("GPUCLUST_BACKEND", "cuda")
    assert get_config()["backend"] == "cuda"
    monkeypatch.setenv("GPUCLUST_BACKEND", "gpu")
    with pytest.raises(ValueError, match="GPUCLUST_BACKEND must be one of"):
        get_config()


@pytest.mark.parametrize(
    ("name", "value"),
    [("backend", "gpu"), ("working_memory", 0), ("working_memory", "1"), ("threads", -1), ("progress", "no"), ("x", 1)],
)
def test_a_bad_setting_is_named_and_changes_nothing(name, value):
    before = get_config()
    with pytest.raises((ValueError, TypeError), match=name):
        set_config(**{"threads": 3, name: value})
    assert get_config() == before
