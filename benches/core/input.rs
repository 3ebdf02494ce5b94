//! Checking and laying out the input.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group};
use scorebin::columns::{Column, interleave};
use scorebin::parallel::first_non_finite;

fn input(criterion: &mut Criterion) {
    let values = vec![1.0; 1_000_000];
    let mut group = criterion.benchmark_group("input");
    group.throughput(Throughput::Elements(values.len() as u64));
    group.bench_function("first_non_finite", |bencher| {
        bencher.iter(|| first_non_finite(black_box(&values)));
    });
    let columns: Vec<Column> = values
        .chunks(values.len() / 4)
        .map(Column::Double)
        .collect();
    let mut table = values.clone();
    group.bench_function("interleave", |bencher| {
        bencher.iter(|| interleave(&columns, black_box(&mut table)));
    });
    group.finish();
}

criterion_group!(benches, input);
