"""Files and containers, to and from xarray."""
