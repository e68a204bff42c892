"""The column plan and the SQL: the only place where events become values."""
