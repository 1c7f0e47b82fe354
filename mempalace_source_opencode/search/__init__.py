"""Getting conversations back: searching, listing and reading them."""
