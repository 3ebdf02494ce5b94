//! Calls that fit a rule. Centres and metrics come back in the frame's coordinates.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;

use super::arrays::{Array2, from_matrix, to_matrix};
use super::scores::to_rule;
use super::task::{History, Task};
use crate::fit::kmeans::KMeans;
use crate::fit::path::{BlendPath, Candidate};
use crate::fit::soft::{Annealing, SoftFit};
use crate::measure::criterion::Trace;
use crate::measure::rule::Rule;
use crate::scalar::Intervals;
use crate::solver::search::Search;
use crate::support::linalg::Vector;

/// `scorebin.KMeansConfig`.
#[derive(FromPyObject)]
struct KMeansConfig {
    seed: u64,
    solver_restarts: usize,
    max_iter: usize,
    tolerance: f64,
}

impl From<KMeansConfig> for KMeans {
    fn from(config: KMeansConfig) -> Self {
        let search = Search {
            seed: config.seed,
            n_starts: config.solver_restarts,
            max_steps: config.max_iter,
            ..Search::default()
        };
        Self {
            search,
            tolerance: config.tolerance,
        }
    }
}

/// `scorebin.SoftVoronoiConfig`.
#[derive(FromPyObject)]
struct SoftConfig {
    max_iter: usize,
    learning_rate: f64,
    gradient_clip: f64,
    temperature_end_ratio: f64,
    record_every: usize,
}

/// Distances, and the centres that come back, are in the coordinates `z * view`.
#[pyfunction]
fn fit_k_means<'py>(
    py: Python<'py>,
    task: Task<'py>,
    view: Option<PyReadonlyArray2<'py, f64>>,
    config: KMeansConfig,
) -> PyResult<History<'py>> {
    let view = view.as_ref().map(to_matrix);
    let steps = task.run(|problem, control| {
        KMeans::from(config).fit(
            &problem.table.viewed(view.as_ref()),
            problem.n_bins,
            control,
        )
    })?;
    Ok(History::of_means(py, &steps))
}

#[pyfunction]
fn fit_intervals<'py>(py: Python<'py>, task: Task<'py>) -> PyResult<History<'py>> {
    let step = task.run(|problem, control| {
        let direction = Vector::repeat(problem.table.rank(), 1.0);
        let sums = Intervals::new(&problem.table, direction, problem.n_bins, control)?
            .partition
            .sums;
        let error = Trace::of(&problem.table).squared_error(&sums);
        Ok((sums, error))
    })?;
    Ok(History::of_means(py, &[step]))
}

#[derive(IntoPyObject)]
struct Annealed<'py> {
    history: History<'py>,
    steps: Vec<usize>,
    temperatures: Vec<f64>,
    gradient_norms: Vec<f64>,
}

/// `view` is as in [`fit_k_means`].
#[pyfunction]
fn fit_soft<'py>(
    py: Python<'py>,
    task: Task<'py>,
    view: Option<PyReadonlyArray2<'py, f64>>,
    seeding: KMeansConfig,
    config: SoftConfig,
) -> PyResult<Annealed<'py>> {
    let view = view.as_ref().map(to_matrix);
    let SoftConfig {
        max_iter,
        learning_rate,
        gradient_clip,
        temperature_end_ratio,
        record_every,
    } = config;
    let annealing = Annealing {
        n_steps: max_iter,
        learning_rate,
        gradient_clip,
        temperature_end_ratio,
        record_every,
    };
    let fit = SoftFit {
        view: view.as_ref(),
        seeding: seeding.into(),
        annealing,
    };
    let steps = task.run(|problem, control| fit.run(problem, control))?;
    let mut history = History::default();
    for (snapshot, sums) in &steps {
        history.record(py, &snapshot.centres, sums, snapshot.value);
    }
    let snapshots = || steps.iter().map(|(snapshot, _)| snapshot);
    Ok(Annealed {
        history,
        steps: snapshots().map(|snapshot| snapshot.step).collect(),
        temperatures: snapshots().map(|snapshot| snapshot.temperature).collect(),
        gradient_norms: snapshots().map(|snapshot| snapshot.gradient_norm).collect(),
    })
}

/// A rule's centres and metric.
type RuleArrays<'py> = (Array2<'py>, Array2<'py>);

fn rule_arrays<'py>(py: Python<'py>, rule: &Rule) -> RuleArrays<'py> {
    (
        from_matrix(py, &rule.centres.transpose()),
        from_matrix(py, &rule.metric),
    )
}

#[pyfunction]
fn candidate_rules<'py>(py: Python<'py>, task: Task<'py>) -> PyResult<Vec<(f64, RuleArrays<'py>)>> {
    let candidates = task.on_path(|path| path.candidates())?;
    Ok(candidates
        .iter()
        .map(|candidate| (candidate.blend, rule_arrays(py, &candidate.rule)))
        .collect())
}

/// With `exact_noise`, the rows stand for more, and the fit only goes on from the given rule.
#[pyfunction]
fn refit_rule<'py>(
    py: Python<'py>,
    task: Task<'py>,
    blend: f64,
    centres: PyReadonlyArray2<'py, f64>,
    metric: PyReadonlyArray2<'py, f64>,
    exact_noise: Option<f64>,
) -> PyResult<RuleArrays<'py>> {
    let candidate = Candidate {
        blend,
        rule: to_rule(&centres, &metric)?,
    };
    Ok(rule_arrays(
        py,
        &task.on_path(|path| {
            BlendPath {
                noise: exact_noise,
                ..path
            }
            .refit(&candidate, exact_noise.is_none())
        })?,
    ))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit_k_means, module)?)?;
    module.add_function(wrap_pyfunction!(fit_intervals, module)?)?;
    module.add_function(wrap_pyfunction!(fit_soft, module)?)?;
    module.add_function(wrap_pyfunction!(candidate_rules, module)?)?;
    module.add_function(wrap_pyfunction!(refit_rule, module)?)
}
