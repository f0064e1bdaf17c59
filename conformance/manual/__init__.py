"""The manual against the product: its links, its command lines, and its pages as a reader follows them."""
