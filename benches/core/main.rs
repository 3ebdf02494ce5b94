//! Criterion benchmarks of the core's kernels, one module a topic.

mod analysis;
mod certify;
mod distance;
mod input;
mod passes;
mod sample;
mod solvers;

criterion::criterion_main!(
    analysis::benches,
    certify::benches,
    distance::benches,
    input::benches,
    passes::benches,
    solvers::benches
);
