"""The command line, the papermill job, fetching, and measurements. Nothing imports this package."""
