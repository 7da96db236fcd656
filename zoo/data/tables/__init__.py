"""The one reader and writer of tables, and where their rows lie."""

from zoo.data.tables.table import VECTORS, Table, check_table_suffix, is_table, write_table

__all__ = ["VECTORS", "Table", "check_table_suffix", "is_table", "write_table"]
