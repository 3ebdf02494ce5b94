//! The seeded table that the binning benchmarks share.

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};
use rand::RngExt;
use scorebin::data::frame::{Frame, FrameOptions};
use scorebin::data::rows::Rows;
use scorebin::solver::problem::{Merging, Problem};
use scorebin::solver::search::stream;
use scorebin::support::parallel::Control;

pub const N_ROWS: usize = 100_000;

/// Skewed, correlated scores with uneven weights, and their frame.
pub struct Sample {
    scores: Vec<f64>,
    weights: Vec<f64>,
    pub frame: Frame,
}

impl Sample {
    pub fn new(n_columns: usize, interest: &[usize], negative_share: f64) -> Self {
        let mut random = stream(0, 0);
        let mut scores = Vec::new();
        for _ in 0..N_ROWS {
            let common: f64 = random.random();
            scores.extend((0..n_columns).map(|_| common - (1.0 - random.random::<f64>()).ln()));
        }
        let mut weight = |_| {
            random
                .random_range(0.5..1.5_f64)
                .copysign(random.random::<f64>() - negative_share)
        };
        let weights: Vec<f64> = (0..N_ROWS).map(&mut weight).collect();
        let rows = Rows::new(&scores, n_columns, Some(&weights)).unwrap();
        let options = FrameOptions {
            interest: interest.to_vec(),
            ..FrameOptions::default()
        };
        let frame = Frame::new(&rows, &options, &Control::default()).unwrap();
        Self {
            scores,
            weights,
            frame,
        }
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(
            &self.scores,
            self.scores.len() / N_ROWS,
            Some(&self.weights),
        )
        .unwrap()
    }

    pub fn problem(&self, n_bins: usize) -> Problem<'_> {
        Problem::new(
            self.rows(),
            &self.frame,
            n_bins,
            Merging::default(),
            &Control::default(),
        )
        .unwrap()
    }
}

/// A group whose throughput is in rows.
pub fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group
        .throughput(Throughput::Elements(N_ROWS as u64))
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10);
    group
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    group
}
