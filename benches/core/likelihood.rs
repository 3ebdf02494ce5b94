//! One fit of a binned likelihood, from the nominal point.

use std::sync::Arc;

use criterion::{Criterion, criterion_group};
use faer::Mat;
use scorebin::likelihood::{
    Constraint, Contents, Data, Likelihood, Norm, Sample, Shape, Structure,
};
use scorebin::support::parallel::Control;

const N_BINS: usize = 60;
const N_SAMPLES: usize = 8;

fn model(n_nuisances: usize) -> Likelihood {
    let wave = |sample: usize, parameter: usize, size: f64| {
        let phase = |bin: usize| (bin * (parameter % 7 + 1) + 5 * sample + parameter) as f64 / 20.0;
        (0..N_BINS).map(|bin| size * phase(bin).sin()).collect()
    };
    let sample = |at: usize| Sample {
        bins: 0..N_BINS,
        factors: Vec::from_iter((at == 0).then_some(0)),
        norms: (1..=n_nuisances)
            .skip(at)
            .step_by(3)
            .map(|one| Norm::new(one, 0.98, 1.03, true))
            .collect(),
        shapes: (1..=n_nuisances)
            .map(|parameter| Shape {
                parameter,
                scale: 1.0,
                odd: wave(at, parameter, 1.0),
                even: wave(at, parameter + 1, 0.1),
                follows: true,
            })
            .collect(),
        ..Sample::default()
    };
    let mut constraints = vec![Constraint::Gaussian { width: 1.0 }; n_nuisances + 1];
    constraints[0] = Constraint::Free;
    let samples = (0..N_SAMPLES).map(sample).collect();
    let structure = Structure::new(N_BINS, samples, constraints, Mat::zeros(0, n_nuisances + 1));
    let cells = 0..N_BINS * N_SAMPLES;
    let contents = Contents {
        yields: cells
            .clone()
            .map(|cell| if cell < N_BINS { cell as f64 } else { 100.0 })
            .collect(),
        ratios: vec![1.0; cells.len()],
        variances: vec![4.0; cells.len()],
        multipliers: vec![None; cells.len()],
        locals: Vec::new(),
    };
    Likelihood::new(Arc::new(structure.unwrap()), contents).unwrap()
}

fn fits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("likelihood");
    let counts: Vec<f64> = (0..N_BINS)
        .map(|bin| (680 + bin + bin * bin % 53) as f64)
        .collect();
    for n_nuisances in [10, 200] {
        let (model, zeros) = (model(n_nuisances), vec![0.0; n_nuisances + 1]);
        let data = Data {
            counts: &counts,
            centres: &zeros,
            local_centres: &[0.0; N_BINS],
        };
        let (lower, upper) = (vec![-5.0; zeros.len()], vec![5.0; zeros.len()]);
        group.bench_function(format!("{n_nuisances} nuisances"), |bencher| {
            bencher.iter(|| model.minimise(data, &zeros, [&lower, &upper], &Control::default()));
        });
    }
}

criterion_group!(benches, fits);
