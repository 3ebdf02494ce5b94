//! Distance correlation: the value alone, and with one gradient.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scorebin::measure::distance::{Wanted, correlation};
use scorebin::support::parallel::Control;

fn distance_correlation(criterion: &mut Criterion) {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let mut group = criterion.benchmark_group("distance_correlation");
    group.sample_size(20);
    for (name, n_rows, by_x) in [("gradient", 8_192, true), ("value", 1_000_000, false)] {
        let x: Vec<f64> = (0..n_rows).map(|_| random.random()).collect();
        let y: Vec<f64> = x.iter().map(|x| x * random.random::<f64>()).collect();
        let wanted = Wanted { by_x, by_y: false };
        group.throughput(Throughput::Elements(n_rows));
        group.bench_function(BenchmarkId::new(name, n_rows), |bencher| {
            bencher.iter(|| correlation(black_box(&x), &y, None, wanted, &Control::default()));
        });
    }
    group.finish();
}

criterion_group!(benches, distance_correlation);
