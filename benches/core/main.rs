//! Criterion benchmarks of the core's kernels, one module a topic.

mod certify;
mod distance;
mod input;

criterion::criterion_main!(certify::benches, distance::benches, input::benches);
