//! The check that every input passes.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group};
use scorebin::parallel::first_non_finite;

fn finite_check(criterion: &mut Criterion) {
    let values = vec![1.0; 1_000_000];
    let mut group = criterion.benchmark_group("input");
    group.throughput(Throughput::Elements(values.len() as u64));
    group.bench_function("first_non_finite", |bencher| {
        bencher.iter(|| first_non_finite(black_box(&values)));
    });
    group.finish();
}

criterion_group!(benches, finite_check);
