//! The target of `make fuzz`.

#![no_main]

mod line_to_row;

use std::sync::atomic::{AtomicUsize, Ordering};

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    line_to_row::check(bytes);
    // Compiling a schema costs as much as many runs of the rest.
    if RUNS.fetch_add(1, Ordering::Relaxed).is_multiple_of(16) {
        line_to_row::check_inference(bytes);
    }
});

/// Starts the corpus folder, the first argument, with lines that reach every column.
fn write_seeds() {
    let Some(corpus) = std::env::args().nth(1).map(std::path::PathBuf::from).filter(|path| path.is_dir()) else {
        return;
    };
    for (index, seed) in line_to_row::SEEDS.iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
}
