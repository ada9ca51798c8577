"""Every workaround for Agno."""
