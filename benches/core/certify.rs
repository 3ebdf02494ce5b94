//! Branch and bound, by the node, and the pass behind a retention's error, by the row.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scorebin::certify::BranchAndBound;
use scorebin::data::frame::{Frame, FrameOptions};
use scorebin::data::rows::Rows;
use scorebin::measure::influence::Influence;
use scorebin::solver::problem::{Merging, Problem};
use scorebin::support::linalg::Matrix;
use scorebin::support::parallel::Control;

fn uniform(len: usize) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    (0..len).map(|_| random.random::<f64>() - 0.5).collect()
}

fn branch_and_bound(criterion: &mut Criterion) {
    let control = Control::default();
    let mut group = criterion.benchmark_group("branch_and_bound");
    for (n_rows, width, n_bins) in [(40, 2, 4), (24, 6, 7)] {
        let scores = uniform(n_rows * width);
        let rows = Rows::new(&scores, width, None).unwrap();
        let frame = Frame::new(&rows, &FrameOptions::default(), &control).unwrap();
        let problem = Problem::new(
            rows,
            &frame,
            n_bins,
            Merging::default(),
            &Control::default(),
        )
        .unwrap();
        let incumbent: Vec<u16> = (0..n_bins as u16).cycle().take(n_rows).collect();
        let prove = || {
            let (search, table) = (BranchAndBound::default(), black_box(&problem.table));
            search
                .run(table, &problem.criterion, &incumbent, n_bins, &control)
                .unwrap()
        };
        group.throughput(Throughput::Elements(prove().nodes));
        group.bench_function(BenchmarkId::new("columns", width), |bencher| {
            bencher.iter(prove);
        });
    }
    group.finish();
}

fn influence(criterion: &mut Criterion) {
    let scores = uniform(4_000_000);
    let rows = Rows::new(&scores, 4, None).unwrap();
    let labels: Vec<i32> = (0..16).cycle().take(rows.len()).collect();
    let influence = Influence {
        slopes: Matrix::from_vec(4, 16, uniform(64)),
        offsets: uniform(16),
        unbinned_root: Matrix::identity(4, 4),
    };
    let mut group = criterion.benchmark_group("influence");
    group.throughput(Throughput::Elements(rows.len() as u64));
    group.bench_function("moments", |bencher| {
        bencher.iter(|| influence.moments(black_box(&rows), &labels, 1e-6, &Control::default()));
    });
    group.finish();
}

criterion_group!(benches, branch_and_bound, influence);
