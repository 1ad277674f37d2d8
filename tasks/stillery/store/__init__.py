"""Tables, publishing and the writers' lease. The only package that knows Delta."""
