"""Tests of table maintenance, with a table writer and a reader that share no code with the server."""
