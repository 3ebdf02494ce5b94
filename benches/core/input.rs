//! Checking and laying out the input.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group};
use scorebin::data::blocks::{Blocks, Numbers};
use scorebin::support::parallel::first_failure;

fn input(criterion: &mut Criterion) {
    let values = vec![1.0; 1_000_000];
    let mut group = criterion.benchmark_group("input");
    group.throughput(Throughput::Elements(values.len() as u64));
    group.bench_function("first_non_finite", |bencher| {
        bencher.iter(|| first_failure(black_box(&values), f64::is_finite));
    });
    let n_rows = values.len() / 4;
    let columns = values
        .chunks(n_rows)
        .map(|values| (Numbers::Double(values), 1));
    let columns = Blocks::new(columns.collect(), n_rows).unwrap();
    let mut table = values.clone();
    group.bench_function("pack", |bencher| {
        bencher.iter(|| columns.pack(black_box(&mut table)));
    });
    group.finish();
}

criterion_group!(benches, input);
