"""Running tasks in other processes or on other machines. `pool.Workers` is the entry."""
