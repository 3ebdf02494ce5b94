//! The exchange, the scalar programme and the rule fits.

use criterion::{Criterion, criterion_group};
use scorebin::certify::geometry::Geometry;
use scorebin::fit::kmeans::KMeans;
use scorebin::fit::path::BlendPath;
use scorebin::fit::soft::SoftBins;
use scorebin::scalar::Intervals;
use scorebin::scalar::ceiling::Ceiling;
use scorebin::scalar::tilt::TiltSearch;
use scorebin::solver::exchange::Exchange;
use scorebin::solver::search::Search;
use scorebin::solver::strategy::Strategy;
use scorebin::support::linalg::Vector;
use scorebin::support::parallel::Control;

use crate::sample::{Sample, group};

fn exchange(criterion: &mut Criterion) {
    let control = Control::default();
    let mut group = group(criterion, "exchange");
    for (name, interest) in [("plain", &[][..]), ("profiled", &[0])] {
        let sample = Sample::new(4, interest, 0.0);
        let problem = sample.problem(12);
        let solve = || Strategy::default().solve(&problem, &control).unwrap();
        group.bench_function(format!("solve/{name}"), |bencher| bencher.iter(solve));
        let stable = solve().outcome.partition;
        group.bench_function(format!("geometry/{name}"), |bencher| {
            bencher
                .iter(|| Geometry::measure(&problem.table, &problem.criterion, &stable, &control));
        });
        group.bench_function(format!("scan/{name}"), |bencher| {
            bencher.iter(|| {
                Exchange::default().run(
                    &problem.table,
                    &problem.criterion,
                    stable.clone(),
                    &control,
                )
            });
        });
    }
    group.finish();
}

fn programme(criterion: &mut Criterion) {
    let control = Control::default();
    let sample = Sample::new(4, &[0], 0.0);
    let problem = sample.problem(8);
    let mut group = group(criterion, "programme");
    for n_bins in [8, 64] {
        group.bench_function(format!("intervals/{n_bins}"), |bencher| {
            bencher
                .iter(|| Intervals::new(&problem.table, Vector::repeat(4, 1.0), n_bins, &control));
        });
    }
    group.bench_function("tight_ceiling", |bencher| {
        bencher.iter(|| {
            Ceiling::new(
                &problem.table,
                &problem.criterion,
                8,
                TiltSearch::default(),
                &control,
            )
        });
    });
    group.finish();
}

fn rules(criterion: &mut Criterion) {
    let control = Control::default();
    let sample = Sample::new(4, &[0], 0.0);
    let problem = sample.problem(8);
    let table = &problem.table;
    let mut group = group(criterion, "rules");
    let k_means = KMeans {
        search: Search::default(),
        tolerance: 1e-6,
    };
    group.bench_function("k_means", |bencher| {
        bencher.iter(|| k_means.fit(table, 8, &control));
    });
    let centres = k_means.partition(table, 8, &control).unwrap().sums.means();
    let bins = SoftBins {
        table,
        view: table,
        criterion: &problem.criterion,
    };
    group.bench_function("soft_step", |bencher| {
        bencher.iter(|| bins.sums_and_gradient(&centres, 0.3, &control));
    });
    group.bench_function("candidates", |bencher| {
        bencher.iter(|| BlendPath::new(&problem, &control).candidates());
    });
    let bold = BlendPath::new(&problem, &control)
        .candidates()
        .unwrap()
        .swap_remove(6);
    group.bench_function("refit", |bencher| {
        bencher.iter(|| BlendPath::new(&problem, &control).refit(&bold, true));
    });
    group.finish();
}

criterion_group!(benches, exchange, programme, rules);
