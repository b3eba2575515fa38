"""The same runs on many machines: journals in PostgreSQL, and Temporal choosing the worker."""
