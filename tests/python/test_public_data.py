"""Online Retail's totals are in ../shared/data/README.md."""

from pathlib import Path

import pandas as pd
import pytest

import marketkit as mk

FILE = Path(__file__).parents[3] / "shared/data/orders/online_retail.csv.gz"


@pytest.mark.skipif(not FILE.exists(), reason="needs ../shared/data")
def test_online_retail_through_pandas_gives_its_totals():
    orders = pd.read_csv(FILE)
    for scored in (mk.stages.rfm(input=orders).table, mk.run("rfm", orders=orders, k=5).table("customer_rfm")):
        sums = scored[["frequency", "monetary", "recency_days"]].sum().round(3).to_list()
        assert (len(scored), sums) == (4_372, [18_532, 8_300_065.814, 399_354])
        assert scored.set_index("customer_id").loc["17850", "monetary"] == 5_288.63
