import datetime

import pandas as pd
import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def orders():
    """As of 10 March, 7 has bought twice for 25.10, last a day ago. 8 has bought once for 19.99, eight days ago."""
    days = [datetime.datetime(2025, 3, day, 12) for day in (1, 9, 2, 10)]
    return pd.DataFrame({"customer_id": [7, 7, 8, None], "ordered_at": days, "amount": [20.0, 5.1, 19.99, 3.0]})
