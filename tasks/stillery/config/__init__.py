"""Settings and filters, as users write them."""
