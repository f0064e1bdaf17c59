//! WebAssembly partition transforms: the host and the registry.
