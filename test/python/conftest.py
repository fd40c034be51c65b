import os
import sys

import pytest

import mps_opt  # noqa: F401  Before any test imports MLX, which then gets OpenBLAS.

os.environ.setdefault("JAX_PLATFORMS", "cpu")
# XLA agreeing with itself would show nothing. Tests of the host ask for it.
os.environ["MPS_OPT_PLACEMENT"] = "mlx"


@pytest.fixture(autouse=True, scope="session")
def temporary_disk_cache(tmp_path_factory):
    """Tests neither read nor fill the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPS_OPT_DISK_CACHE_DIR", str(tmp_path_factory.mktemp("disk-cache")))
        yield


@pytest.fixture(autouse=True)
def time_to_look_for_views(monkeypatch):
    """On Python 3.11, donation stops looking for views once earlier calls have spent its time."""
    if donation := sys.modules.get("mps_opt.runtime.donation"):
        monkeypatch.setattr(donation, "_heap_search", donation._HeapSearch())
