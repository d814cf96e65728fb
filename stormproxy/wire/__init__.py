"""HTTP messages as plain data, with no sockets and no provider's JSON."""
