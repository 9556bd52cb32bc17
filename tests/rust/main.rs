//! Tests of the engine alone, for what the Python tests cannot reach.

mod direct;
mod line_to_row;
mod parts;
mod scheduler;
mod splitter;

#[test]
fn damaged_lines_are_loaded_or_rejected_without_a_trace() {
    let mut random = fastrand::Rng::with_seed(7);
    let seeds = line_to_row::SEEDS.join("\n").into_bytes();
    let mut loaded = 0;
    for _ in 0..300 {
        let mut bytes = seeds.clone();
        for _ in 0..random.usize(..8) {
            let (at, from) = (random.usize(..bytes.len()), random.usize(..seeds.len() - 8));
            let replacement =
                if random.u8(..8) == 0 { vec![random.u8(..)] } else { seeds[from..from + random.usize(..8)].to_vec() };
            bytes.splice(at..bytes.len().min(at + random.usize(..4)), replacement);
        }
        loaded += line_to_row::check(&bytes);
        line_to_row::check_inference(&bytes);
    }
    assert!(loaded > 500, "only {loaded} rows reached the columns");
}
