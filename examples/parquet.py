"""Fits a Parquet file in batches, without ever holding it in memory."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fastgd


def write_trips(path: Path) -> None:
    rng = np.random.default_rng(0)
    km, minutes, night = rng.gamma(2, 3, 500_000), rng.gamma(3, 5, 500_000), rng.random(500_000) < 0.2
    fare = 3 + 1.6 * km + 0.4 * minutes + 2 * night + rng.normal(size=500_000)
    trips = pa.table({"km": km, "minutes": minutes, "night": night, "fare": fare})
    pq.write_table(trips, path, row_group_size=50_000)


def fit_fares(path: Path) -> fastgd.Fit:
    def read() -> Iterator[tuple]:
        with pq.ParquetFile(path) as file:
            for batch in file.iter_batches(batch_size=50_000):
                table = pa.Table.from_batches([batch])
                yield table.drop_columns("fare"), table["fare"]

    return fastgd.fit(fastgd.Chunks(read))


with tempfile.TemporaryDirectory() as folder:
    write_trips(Path(folder, "trips.parquet"))
    model = fit_fares(Path(folder, "trips.parquet"))
print(model)
np.testing.assert_allclose(model.theta, [3, 1.6, 0.4, 2], atol=0.02)
