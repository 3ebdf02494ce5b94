//! The core against brute force, with no Python.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;
use scorebin::data::frame::{Frame, FrameOptions};
use scorebin::data::rows::Rows;
use scorebin::data::table::Table;
use scorebin::fit::soft::SoftBins;
use scorebin::measure::sums::Sums;
use scorebin::scalar::ceiling::Ceiling;
use scorebin::scalar::tilt::TiltSearch;
use scorebin::scalar::{Intervals, Weighted, locate, thresholds};
use scorebin::solver::problem::{Merging, Problem};
use scorebin::solver::sample::Sampler;
use scorebin::solver::search::stream;
use scorebin::solver::strategy::Strategy;
use scorebin::support::linalg::{Matrix, Vector};
use scorebin::support::parallel::Control;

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

fn random_points(seed: u64, n_rows: usize, shape: i32) -> Vec<Weighted> {
    let mut random = stream(seed, 0);
    let point = |row: usize| {
        let uniform: f64 = random.random();
        let (value, weight) = match shape {
            0 => (row as f64, 1.0),
            1 => ((40.0 * uniform).floor(), random.random_range(0.1..2.0)),
            2 => (
                (3.1 * (uniform - 0.5)).tan(),
                10_f64.powf(random.random_range(-3.0..3.0)),
            ),
            3 => (100.0 * (row % 3) as f64 + uniform, 1.0),
            4 => (1e5 * (row % 2) as f64 + uniform, 1.0),
            5 => (
                if uniform < 0.999 {
                    0.0
                } else {
                    random.random()
                },
                1.0,
            ),
            _ => (-1.0 / (uniform + 1e-4), uniform + 1e-9),
        };
        Weighted { value, weight }
    };
    (0..n_rows).map(point).collect()
}

fn table_of(points: &[Weighted]) -> Table {
    let (values, weights): (Vec<f64>, Vec<f64>) = points
        .iter()
        .map(|point| (point.value, point.weight))
        .unzip();
    let rows = Rows::new(&values, 1, Some(&weights)).unwrap();
    Table::new(&rows, &Matrix::identity(1, 1), 1.0)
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
    fn the_programme_matches_the_textbook_one(seed: u64, n_rows in 1..400_usize, n_bins in 1..12_usize, shape in 0..7) {
        let mut points = random_points(seed, n_rows, shape);
        let edges = thresholds(&mut points.clone(), n_bins, &Control::default()).unwrap();
        points.sort_by(|a, b| a.value.total_cmp(&b.value));
        let bins = points.chunk_by(|a, b| locate(&edges, a.value) == locate(&edges, b.value));
        prop_assert!(edges.len() < n_bins);
        prop_assert!(bins.map(squared_error).sum::<f64>() <= least_squared_error(&points, n_bins) * (1.0 + 1e-10) + 1e-20);
    }

    #[test]
    fn sieving_loses_nothing_against_a_full_sort(seed: u64, n_rows in 16_384..60_000_usize, n_bins in 2..13_usize, shape in 0..7) {
        let mut points = random_points(seed, n_rows, shape);
        let control = Control::default();
        let sieved = Intervals::new(&table_of(&points), Vector::repeat(1, 1.0), n_bins, &control).unwrap();
        let mut bins = vec![Vec::new(); n_bins];
        for (&point, &label) in points.iter().zip(&sieved.partition.labels) {
            bins[usize::from(label)].push(point);
        }
        let edges = thresholds(&mut points, n_bins, &control).unwrap();
        let best = points.chunk_by(|a, b| locate(&edges, a.value) == locate(&edges, b.value));
        let error: f64 = bins.iter().map(|bin| squared_error(bin)).sum();
        prop_assert!(error <= best.map(squared_error).sum::<f64>() * (1.0 + 1e-11) + 1e-20);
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

#[test]
fn samples_weigh_every_part_of_a_table_rightly_on_average() {
    const DRAWS: usize = 400;
    let mut points = random_points(0, 70_001, 0);
    points[5].weight = 1e3;
    let table = table_of(&points);
    let sampler = Sampler::new(&table, 2000);
    let mut totals = [0.0; 7];
    for draw in 0..DRAWS {
        let sample = sampler.draw(&mut stream(1, draw));
        assert!(sample.len().abs_diff(2000) < 30);
        for row in 0..sample.len() {
            totals[sample.coordinate(row, 0) as usize / 10_001] +=
                sample.weight(row) / DRAWS as f64;
        }
    }
    for (total, part) in totals.iter().zip(points.chunks(10_001)) {
        let weight: f64 = part.iter().map(|point| point.weight).sum();
        assert!((total / weight - 1.0).abs() < 1e-3);
    }
}
