//! What every solver call starts from, and the history that it returns.

use std::collections::HashMap;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::arrays::{Array2, from_matrix};
use super::scores::{PyFrame, PyRows, labelling};
use crate::Error;
use crate::data::frame::Frame;
use crate::fit::path::BlendPath;
use crate::measure::sums::Sums;
use crate::solver::problem::{Merging, Problem};
use crate::solver::search::Search;
use crate::solver::tuning::RuleTuning;
use crate::support::linalg::Matrix;
use crate::support::parallel::Control;

/// A search can be long on any table, so it always runs where Ctrl-C can reach it.
const SEARCH_COST: usize = usize::MAX;

/// `scorebin._scores.measure.task.Task`: the rows, their frame and the bins wanted.
#[derive(FromPyObject)]
pub struct Task<'py> {
    rows: PyRows<'py>,
    frame: PyFrame<'py>,
    n_bins: usize,
    purity: f64,
    /// Tuned constants to change, by name.
    tuning: HashMap<String, f64>,
}

impl<'py> Task<'py> {
    pub fn merging<'a>(&self) -> Merging<'a> {
        Merging {
            purity: self.purity,
            ..Merging::default()
        }
    }

    pub fn tuned(&self) -> crate::Result<(Search, RuleTuning)> {
        let (mut search, mut rule) = (Search::default(), RuleTuning::default());
        for (name, &value) in &self.tuning {
            if !(search.tuning.set(name, value) || rule.set(name, value)) {
                return Err(Error::Input(format!("there is no option {name:?}")));
            }
        }
        Ok((search, rule))
    }

    pub fn on_path<T: Send>(
        self,
        job: impl FnOnce(BlendPath) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let (search, tuning) = self.tuned()?;
        self.run(|problem, control| {
            job(BlendPath {
                search,
                tuning,
                ..BlendPath::new(problem, control)
            })
        })
    }

    pub fn run<T: Send>(
        self,
        job: impl FnOnce(&Problem, &Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let merging = self.merging();
        self.run_merged(merging, job)
    }

    pub fn run_merged<T: Send>(
        self,
        merging: Merging,
        job: impl FnOnce(&Problem, &Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let (frame, n_bins) = (Frame::from(self.frame), self.n_bins);
        self.rows.run(SEARCH_COST, |rows, control| {
            job(
                &Problem::new(rows, &frame, n_bins, merging, control)?,
                control,
            )
        })
    }

    /// Runs a job that also labels the caller's rows.
    pub fn label<T: Send>(
        self,
        merging: Merging,
        job: impl FnOnce(&Problem, &mut [i32], &Control) -> crate::Result<T> + Send,
    ) -> PyResult<(Bound<'py, PyArray1<i32>>, T)> {
        labelling(
            self.frame.matrix.py(),
            self.rows.borrowed()?.len(),
            |labels| self.run_merged(merging, |problem, control| job(problem, labels, control)),
        )
    }
}

/// The centres, bin weights and value at each recorded step, in the frame's units.
#[derive(Default, IntoPyObject)]
pub struct History<'py> {
    centres: Vec<Array2<'py>>,
    bin_weights: Vec<Vec<f64>>,
    values: Vec<f64>,
}

impl<'py> History<'py> {
    pub fn of_means(py: Python<'py>, steps: &[(Sums, f64)]) -> Self {
        let mut history = Self::default();
        for (sums, value) in steps {
            history.record(py, &sums.means(), sums, *value);
        }
        history
    }

    pub fn record(&mut self, py: Python<'py>, centres: &Matrix, sums: &Sums, value: f64) {
        self.centres.push(from_matrix(py, &centres.transpose()));
        self.bin_weights.push(sums.weights());
        self.values.push(value);
    }
}
