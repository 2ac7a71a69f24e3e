"""The file formats of tables. `table_files.py` chooses among them."""
