//! Criterion benchmarks of the core's kernels, one module a topic.

mod analysis;
mod certify;
mod distance;
mod input;
mod likelihood;
mod passes;
mod sample;
mod solvers;

criterion::criterion_main!(
    analysis::benches,
    likelihood::benches,
    certify::benches,
    distance::benches,
    input::benches,
    passes::benches,
    solvers::benches
);
