#![no_main]

use nunatak_fuzz::targets::policies::{run, seeds};

libfuzzer_sys::fuzz_target!(init: nunatak_fuzz::plant(&seeds()), |input| {
    let _ = run(input);
});
