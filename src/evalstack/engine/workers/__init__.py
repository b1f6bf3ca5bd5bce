"""Computing in threads, in other processes and on a cluster."""
