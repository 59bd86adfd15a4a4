from abm_jax.cache import compilation_cache_environment


def test_the_users_own_folder_wins(monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    assert compilation_cache_environment()["JAX_COMPILATION_CACHE_DIR"].endswith("xla")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "mine")
    assert compilation_cache_environment()["JAX_COMPILATION_CACHE_DIR"] == "mine"
