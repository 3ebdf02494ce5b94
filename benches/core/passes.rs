//! The kernels that pass over the rows once.

use criterion::{Criterion, criterion_group};
use scorebin::data::frame::{Frame, FrameOptions};
use scorebin::data::rows::Rows;
use scorebin::measure::rule::Rule;
use scorebin::measure::sums::Sums;
use scorebin::solver::problem::duplicates::number_distinct;
use scorebin::solver::sample::Sampler;
use scorebin::solver::search::stream;
use scorebin::support::linalg::Matrix;
use scorebin::support::parallel::Control;

use crate::sample::{N_ROWS, Sample, group};

fn passes(criterion: &mut Criterion) {
    let control = Control::default();
    let mut group = group(criterion, "passes");
    for (n_columns, n_bins) in [(4, 16), (32, 64)] {
        let sample = Sample::new(n_columns, &[], 0.0);
        let (rows, table) = (sample.rows(), sample.problem(n_bins).table);
        let rule = Rule::euclidean(Matrix::from_fn(n_columns, n_bins, |axis, bin| {
            table.coordinate(bin, axis)
        }));
        let mut labels = vec![0; N_ROWS];
        let name = |kernel: &str| format!("{kernel}/{n_columns}x{n_bins}");
        group.bench_function(name("frame"), |bencher| {
            bencher.iter(|| Frame::new(&rows, &FrameOptions::default(), &control));
        });
        group.bench_function(name("whiten_and_merge"), |bencher| {
            bencher.iter(|| sample.problem(n_bins));
        });
        group.bench_function(name("predict"), |bencher| {
            bencher
                .iter(|| rule.predict(&rows.scores, &sample.frame.matrix, &mut labels, &control));
        });
        group.bench_function(name("sums"), |bencher| {
            let labels = rule.assign(&table);
            bencher.iter(|| Sums::of(&table, &labels, n_bins));
        });
        group.bench_function(name("sample"), |bencher| {
            bencher.iter(|| Sampler::new(&table, N_ROWS / 6).draw(&mut stream(0, 0)));
        });
        group.bench_function(name("bin_totals"), |bencher| {
            bencher.iter(|| rows.totals(&labels, n_bins, 1.0));
        });
        group.bench_function(name("fingerprint"), |bencher| {
            bencher.iter(|| rows.fingerprint());
        });
    }
    let signed = Sample::new(4, &[], 0.1);
    group.bench_function("merge_signed/4", |bencher| {
        bencher.iter(|| signed.problem(16));
    });
    let digits: Vec<f64> = signed
        .rows()
        .scores
        .row_major(0..signed.rows().len(), &mut Vec::new())
        .iter()
        .map(|score| (3.0 * score).round())
        .collect();
    let repeated = Rows::new(&digits, 4, None).unwrap();
    group.bench_function("merge_duplicates/4", |bencher| {
        bencher.iter(|| number_distinct(&repeated, |_| true, None));
    });
    group.finish();
}

criterion_group!(benches, passes);
