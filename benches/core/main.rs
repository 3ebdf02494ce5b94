//! Criterion benchmarks of the core's kernels, one module a topic.

mod input;

criterion::criterion_main!(input::benches);
