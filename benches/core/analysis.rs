//! The template analysis: histograms, edges on a grid, the score model and the fit.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scorebin::analysis::edges::{Grid, View};
use scorebin::analysis::histogram::{factorise, locate, sum_columns};
use scorebin::analysis::score_model::{Axis, Basis, Forms, cross_entropy};
use scorebin::analysis::segments::Segments;
use scorebin::data::blocks::Numbers;
use scorebin::support::linalg::Matrix;
use scorebin::support::parallel::Control;

const N_ROWS: usize = 1_000_000;
const N_CELLS: usize = 256;

fn uniform(count: usize) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(count as u64);
    (0..count).map(|_| random.random()).collect()
}

fn histograms(criterion: &mut Criterion) {
    let values = uniform(N_ROWS);
    let cuts: Vec<f64> = (1..N_CELLS).map(|at| at as f64 / N_CELLS as f64).collect();
    let cells = locate(&values, &cuts);
    let records: Vec<u8> = cells
        .iter()
        .flat_map(|&cell| [cell as u8 % 10; 28])
        .collect();
    let mut group = criterion.benchmark_group("histogram");
    group
        .sample_size(20)
        .throughput(Throughput::Elements(N_ROWS as u64));
    group.bench_function("locate", |bencher| {
        bencher.iter(|| locate(black_box(&values), &cuts));
    });
    group.bench_function("factorise", |bencher| {
        bencher.iter(|| factorise(black_box(&records), 28));
    });
    group.bench_function("sum_8_columns", |bencher| {
        let columns = [Numbers::Double(&values); 8];
        bencher.iter(|| {
            sum_columns(
                black_box(&cells),
                N_CELLS,
                &columns,
                None,
                &Control::default(),
            )
        });
    });
    group.finish();
}

fn edges(criterion: &mut Criterion) {
    let (allowed, variances) = (vec![true; N_CELLS * N_CELLS], vec![1.0; N_CELLS]);
    let mut group = criterion.benchmark_group("best_edges");
    group
        .sample_size(20)
        .throughput(Throughput::Elements(N_CELLS as u64));
    for size in [6, 101] {
        let wave = |row: usize, cell: usize| ((size - row) as f64 * cell as f64 / 100.0).cos();
        let grid = Grid {
            views: vec![View {
                slopes: Matrix::from_fn(size, N_CELLS, wave),
                variances: &variances,
                prior: Matrix::identity(size, size) * 100.0,
                weight: 1.0,
            }],
            segments: Segments::new(&[&allowed]).unwrap(),
        };
        group.bench_function(format!("{size}_parameters"), |bencher| {
            bencher.iter(|| black_box(grid.clone()).best_edges(8, 1e-7, &Control::default()));
        });
    }
    group.finish();
}

fn score_model(criterion: &mut Criterion) {
    let n_rows = N_ROWS / 10;
    let (values, control) = (uniform(3 * n_rows), Control::default());
    let columns: Vec<&[f64]> = values.chunks(n_rows).collect();
    let axis = Axis {
        low: 0.0,
        high: 1.0,
        log_shift: None,
        centre: 0.5,
        scale: 0.3,
    };
    let basis = Basis::new(vec![axis; 3], vec![(0, 1), (0, 2), (1, 2)], vec![]).unwrap();
    let logits = uniform(4 * basis.n_features());
    let features: Vec<&[f64]> = columns
        .iter()
        .copied()
        .cycle()
        .take(basis.n_features())
        .collect();
    let classes: Vec<i32> = (0..n_rows as i32).map(|row| row % 4).collect();
    let mut group = criterion.benchmark_group("score_model");
    group
        .sample_size(20)
        .throughput(Throughput::Elements(n_rows as u64));
    group.bench_function("features", |bencher| {
        bencher.iter(|| basis.features(black_box(&columns), &control));
    });
    group.bench_function("largest_of_16_forms", |bencher| {
        let slopes = uniform(16 * logits.len());
        let forms = Forms::new(&basis, &logits, &slopes).unwrap();
        bencher.iter(|| forms.largest(black_box(&columns), &control));
    });
    group.bench_function("forms", |bencher| {
        let forms = Forms::new(&basis, &logits, &logits).unwrap();
        bencher.iter(|| forms.values(black_box(&columns), &control));
    });
    group.bench_function("cross_entropy", |bencher| {
        bencher.iter(|| cross_entropy(black_box(&features), &classes, columns[0], &logits));
    });
    group.finish();
}

criterion_group!(benches, histograms, edges, score_model);
