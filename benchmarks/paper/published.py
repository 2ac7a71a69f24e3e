"""The figures of Tanno et al. (2019). A pair is single-path, then multi-path; errors are in per cent."""

from typing import NamedTuple


class Published(NamedTuple):
    error: str
    n_params: str
    no_routers: str
    no_transformers: str
    least_likely: str = ""
    growth: str = ""
    """On a Titan X."""
    refinement: str = ""


MODELS = {
    "ant-mnist-a": Published("0.69 / 0.64", "84,935 / 100,596", "0.74", "4.19 / 3.18", "86.18"),
    "ant-mnist-b": Published("0.73 / 0.72", "50,653 / 76,703", "0.80", "3.62 / 4.63", "81.98"),
    "ant-mnist-c": Published("1.68 / 1.62", "7,956 / 39,670", "3.71", "6.96 / 5.70", "98.84"),
    "ant-cifar10-a": Published(
        "8.32 / 8.31", "1.0M / 1.4M", "9.29", "40.33 / 39.29", "74.28", "78 min, 236", "90 min, 200"
    ),
    "ant-cifar10-b": Published(
        "9.18 / 9.15", "0.6M / 0.9M", "11.08", "44.25 / 43.09", "89.74", "48 min, 313", "54 min, 200"
    ),
    "ant-cifar10-c": Published(
        "9.34 / 9.31", "0.5M / 0.7M", "11.61", "50.02 / 48.59", "97.52", "42 min, 285", "48 min, 200"
    ),
    "ant-sarcos": Published("1.542 / 1.384", "61,640 / 103,823", "2.511", "2.246 / 2.118"),
}
ENSEMBLES = {
    "ant-mnist-a": ("0.30 / 0.29", "655,449 / 850,775"),
    "ant-cifar10-a": ("7.79 / 7.76", "7.4M / 8.7M"),
    "ant-sarcos": ("1.372 / 1.226", "360,766 / 598,280"),
}
"""The error and the parameters of 8 trees."""
DATA_SIZES = (50, 250, 500, 2_500, 5_000, 25_000, 45_000)
