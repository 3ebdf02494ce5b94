//! Criterion benchmarks of the core's kernels, one module a topic.

mod distance;
mod input;

criterion::criterion_main!(distance::benches, input::benches);
