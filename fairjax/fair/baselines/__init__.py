"""The methods that the paper compares with. `fair.fit` runs them when `config.method` says so."""
