"""`loader_file_format="delta"`: a Delta log in each table's folder, which follows the dataset's own commits."""
