"""WebAssembly transforms: the host, the registry and the bundled ones."""
