"""The mock and retail domains of tau2-bench. Their databases are the seed's `db.json`."""
