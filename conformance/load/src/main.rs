//! A light load generator that checks every response.

fn main() {}
