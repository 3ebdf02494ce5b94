//! The core against brute force, with no Python.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use scorebin::ceiling::Ceiling;
use scorebin::fit::soft::SoftBins;
use scorebin::frame::{Frame, FrameOptions};
use scorebin::linalg::Matrix;
use scorebin::parallel::Control;
use scorebin::problem::{Merging, Problem};
use scorebin::rows::Rows;
use scorebin::scalar::{Weighted, locate, thresholds};
use scorebin::solver::search::stream;
use scorebin::solver::strategy::Strategy;
use scorebin::sums::Sums;
use scorebin::tilt::TiltSearch;

/// Calls `check` on a random problem of three columns.
fn with_problem(
    seed: u64,
    n_rows: usize,
    n_bins: usize,
    interest: &[usize],
    check: impl FnOnce(&Problem),
) {
    let mut random = stream(seed, 0);
    let scores: Vec<f64> = (0..3 * n_rows)
        .map(|_| random.random_range(-1.0..2.0))
        .collect();
    let weights: Vec<f64> = (0..n_rows).map(|_| random.random_range(0.1..3.0)).collect();
    let rows = Rows::new(&scores, 3, Some(&weights)).unwrap();
    let options = FrameOptions {
        interest: interest.to_vec(),
        ..FrameOptions::default()
    };
    let control = Control::default();
    let frame = Frame::new(&rows, &options, &control).unwrap();
    check(&Problem::new(rows, &frame, n_bins, Merging::default(), &control).unwrap());
}

fn squared_error(points: &[Weighted]) -> f64 {
    let weight: f64 = points.iter().map(|point| point.weight).sum();
    let mean = points
        .iter()
        .map(|point| point.weight * point.value)
        .sum::<f64>()
        / weight;
    points
        .iter()
        .map(|point| point.weight * (point.value - mean).powi(2))
        .sum()
}

/// The textbook programme, which tries every last interval.
fn least_squared_error(sorted: &[Weighted], n_bins: usize) -> f64 {
    let mut errors = vec![vec![0.0; n_bins + 1]];
    for end in 1..=sorted.len() {
        let mut row = vec![f64::INFINITY; n_bins + 1];
        for start in 0..end {
            let last = squared_error(&sorted[start..end]);
            for bins in 1..=n_bins {
                row[bins] = row[bins].min(errors[start][bins - 1] + last);
            }
        }
        errors.push(row);
    }
    errors[sorted.len()][n_bins]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_programme_matches_the_textbook_one(seed: u64, n_rows in 1..400_usize, n_bins in 1..12_usize, shape in 0..4) {
        let mut random = stream(seed, 0);
        let point = |row: usize| {
            let uniform: f64 = random.random();
            match shape {
                0 => Weighted { value: row as f64, weight: 1.0 },
                1 => Weighted { value: (40.0 * uniform).floor(), weight: random.random_range(0.1..2.0) },
                2 => Weighted { value: (3.1 * (uniform - 0.5)).tan(), weight: 10_f64.powf(random.random_range(-3.0..3.0)) },
                _ => Weighted { value: 100.0 * (row % 3) as f64 + uniform, weight: 1.0 },
            }
        };
        let mut points: Vec<Weighted> = (0..n_rows).map(point).collect();
        let edges = thresholds(&mut points.clone(), n_bins, &Control::default()).unwrap();
        points.sort_by(|a, b| a.value.total_cmp(&b.value));
        let bins = points.chunk_by(|a, b| locate(&edges, a.value) == locate(&edges, b.value));
        prop_assert!(edges.len() < n_bins);
        prop_assert!(bins.map(squared_error).sum::<f64>() <= least_squared_error(&points, n_bins) * (1.0 + 1e-10) + 1e-20);
    }

    #[test]
    fn no_single_move_improves_a_solution(seed: u64, n_rows in 8..70_usize, n_interest in 0..3_usize) {
        with_problem(seed, n_rows, 5, &[2, 0][..n_interest], |problem| {
            let outcome = Strategy::default().solve(problem, &Control::default()).unwrap().outcome;
            assert!(outcome.is_stable);
            for (row, to) in (0..n_rows).flat_map(|row| (0..5).map(move |to| (row, to))) {
                let mut labels = outcome.partition.labels.clone();
                labels[row] = to;
                assert!(problem.criterion.value(&Sums::of(&problem.table, &labels, 5)) < outcome.value + 1e-9);
            }
        });
    }

    #[test]
    fn no_labelling_passes_the_ceiling(seed: u64, n_interest in 0..3_usize) {
        with_problem(seed, 7, 3, &[1, 2][..n_interest], |problem| {
            let Problem { table, criterion, .. } = problem;
            let ceiling = Ceiling::new(table, criterion, 3, TiltSearch::default(), &Control::default()).unwrap();
            for code in 0..3_u16.pow(7) {
                let labels: Vec<u16> = (0..7).map(|row| code / 3_u16.pow(row) % 3).collect();
                assert!(criterion.value(&Sums::of(table, &labels, 3)) < ceiling.value + 1e-9);
            }
        });
    }

    #[test]
    fn the_soft_gradient_matches_finite_differences(seed: u64, n_interest in 0..3_usize) {
        with_problem(seed, 300, 5, &[0, 1][..n_interest], |problem| {
            let view = problem.table.projected(&Matrix::from_fn(3, 3, |i, j| 1.0 / (1 + i.abs_diff(j)) as f64));
            let bins = SoftBins { table: &problem.table, view: &view, criterion: &problem.criterion };
            let evaluate = |centres: &Matrix| bins.sums_and_gradient(centres, 0.7, &Control::default()).unwrap();
            let centres = Matrix::from_fn(3, 5, |axis, bin| view.coordinate(bin, axis));
            let mut random = stream(seed, 1);
            let step = Matrix::from_fn(3, 5, |_, _| random.random_range(-1e-5..1e-5));
            let measured = (problem.criterion.value(&evaluate(&(&centres + &step)).0) - problem.criterion.value(&evaluate(&(&centres - &step)).0)) / 2.0;
            let gradient = evaluate(&centres).1;
            assert!((measured - gradient.dot(&step)).abs() < 1e-4 * gradient.norm() * step.norm());
        });
    }
}

#[test]
fn a_cancelled_search_stops() {
    with_problem(0, 500, 5, &[], |problem| {
        let control = Control::default();
        control.cancel();
        assert_eq!(
            Strategy::default().solve(problem, &control).err(),
            Some(scorebin::Error::Interrupted)
        );
    });
}
