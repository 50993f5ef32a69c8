"""A scorecard as one SELECT, in SQL that SQLite, DuckDB and PostgreSQL all read alike."""

from fairjax.fair.sql.query import to_sql
