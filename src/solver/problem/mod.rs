//! The table that the solvers search, and the way between its rows and the caller's.
//!
//! Rows without weight are left out, equal rows become one, and rows of negative weight are
//! merged with their neighbours, so every row of the table has a positive weight.

pub mod duplicates;
mod signed;

use crate::data::frame::Frame;
use crate::data::rows::Rows;
use crate::data::table::{Label, Table};
use crate::measure::criterion::Criterion;
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::solver::Partition;
use crate::support::buffer::Buffer;
use crate::support::linalg::Matrix;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::{Error, Result};

/// Marks a row that is not in the table.
const ABSENT: u32 = u32::MAX;

#[derive(Debug, Clone, Copy)]
pub struct Merging<'a> {
    /// Whether equal rows become one. By default they do, unless they are rare in a large table.
    pub duplicates: Option<bool>,
    /// The net share of weight that a signed group needs, relative to that of the whole sample.
    pub purity: f64,
    /// Rows with different labels here are never merged.
    pub within: Option<&'a [i32]>,
}

impl Default for Merging<'_> {
    fn default() -> Self {
        Self {
            duplicates: None,
            purity: 0.5,
            within: None,
        }
    }
}

pub struct Problem<'a> {
    pub table: Table,
    pub criterion: Criterion,
    pub n_bins: usize,
    rows: Rows<'a>,
    frame: &'a Frame,
    /// The table's row for each of the caller's, unless they are the same.
    places: Option<Buffer<u32>>,
}

impl<'a> Problem<'a> {
    pub fn new(
        rows: Rows<'a>,
        frame: &'a Frame,
        n_bins: usize,
        merging: Merging,
        control: &Control,
    ) -> Result<Self> {
        if frame.rank() == 0 {
            return Err(Error::Input(
                "the scores are all zero, so they hold no information".into(),
            ));
        }
        let distinct = duplicates::count_distinct(&rows, n_bins);
        if distinct < n_bins {
            return Err(Error::Input(format!(
                "n_bins={n_bins} is more than the {distinct} distinct rows with weight"
            )));
        }
        let scale = frame.total_weight.recip();
        let whiten = |rows: &Rows| Table::new(rows, &frame.matrix, scale);
        let (table, places) = match place_distinct_rows(&rows, scale, merging) {
            None => (whiten(&rows), None),
            Some(places) => {
                let (scores, weights) = distinct_rows(&rows, &places);
                (
                    whiten(&Rows::new(&scores, rows.n_columns(), Some(&weights))?),
                    Some(places),
                )
            }
        };
        let mut problem = Self {
            table,
            criterion: Criterion::of(frame),
            n_bins,
            rows,
            frame,
            places,
        };
        if frame.has_negative_weights {
            problem.merge_negative_rows(merging, control)?;
        }
        if problem.table.len() < n_bins {
            return Err(Error::Input(format!(
                "n_bins={n_bins} is more than the {} groups of rows with a positive net weight",
                problem.table.len()
            )));
        }
        Ok(problem)
    }

    /// The same problem on a sample of the table, with no way back to the caller's rows.
    pub fn on(&self, table: Table) -> Self {
        Self {
            table,
            criterion: self.criterion.clone(),
            rows: self.rows.slice(0..0),
            places: None,
            ..*self
        }
    }

    /// Refuses too few bins for a regular information matrix.
    pub fn require_enough_bins(&self) -> Result<()> {
        let (rank, known) = (self.frame.rank(), self.frame.prior_root.nrows());
        if self.n_bins + known > rank {
            return Ok(());
        }
        // Weighted by their bins, the means of centred scores sum to zero, which costs a direction.
        let is_centred = Sums::of(&self.table, &memory::filled(0, self.table.len()), 1)
            .means()
            .norm()
            < 1e-7;
        let needed = rank.saturating_sub(known) + usize::from(is_centred);
        if self.n_bins >= needed {
            return Ok(());
        }
        Err(Error::Singular(format!(
            "n_bins={} cannot measure {rank} independent {}score columns: use at least {needed} \
             bins, or constrain parameters with a prior",
            self.n_bins,
            if is_centred { "centred " } else { "" },
        )))
    }

    fn merge_negative_rows(&mut self, merging: Merging, control: &Control) -> Result<()> {
        let within = merging
            .within
            .map(|labels| self.table_labels(labels))
            .transpose()?;
        let mut groups = signed::heads(&self.table, within.as_deref(), merging.purity, control)?;
        let totals = |table: &Table| Sums::of(table, &vec![0; table.len()], 1).moments;
        let before = cfg!(debug_assertions).then(|| totals(&self.table));
        self.table.merge(&groups);
        debug_assert!(
            before.is_some_and(
                |before| (totals(&self.table) - &before).amax() <= 1e-6 * before.amax()
            )
        );
        debug_assert!((0..self.table.len()).all(|row| self.table.weight(row) > 0.0));
        number_by_heads(&mut groups);
        match &mut self.places {
            Some(places) => {
                for place in places.iter_mut().filter(|place| **place != ABSENT) {
                    *place = groups[*place as usize];
                }
            }
            None => self.places = Some(groups),
        }
        Ok(())
    }

    /// The caller's labels for the table's rows; a merged row takes that of its first member.
    pub fn table_labels(&self, labels: &[i32]) -> Result<Vec<Label>> {
        let is_valid = |&label: &i32| (0..self.n_bins as i32).contains(&label);
        if labels.len() != self.rows.len() || !labels.iter().all(is_valid) {
            return Err(Error::Input(format!(
                "each row needs a label below {}",
                self.n_bins
            )));
        }
        let Some(places) = &self.places else {
            return Ok(memory::collect(labels.iter().map(|&label| label as Label)));
        };
        let mut narrow = memory::filled(0, self.table.len());
        for (&place, &label) in places
            .iter()
            .zip(labels)
            .rev()
            .filter(|pair| *pair.0 != ABSENT)
        {
            narrow[place as usize] = label as Label;
        }
        Ok(narrow)
    }

    /// The caller's labels as they are, with their sums.
    pub fn partition(&self, labels: &[i32]) -> Result<Partition> {
        let labels = self.table_labels(labels)?;
        Ok(Partition {
            sums: Sums::of(&self.table, &labels, self.n_bins),
            labels,
            moves: 0,
        })
    }

    /// The bins in ascending order of their mean score, in the first column that the frame uses
    /// for a parameter of interest. Equal partitions so get equal labels.
    pub fn bin_order(&self, means: &Matrix) -> Vec<usize> {
        let axis = self.frame.matrix.column(self.frame.n_nuisance);
        let is_nuisance = |column: usize| {
            self.frame
                .matrix
                .row(column)
                .columns(0, self.frame.n_nuisance)
                .amax()
                > 0.0
        };
        let column = (0..axis.len())
            .find(|&column| axis[column] != 0.0 && !is_nuisance(column))
            .unwrap_or(0);
        let keys = means.tr_mul(&self.frame.loadings.column(column));
        let mut order: Vec<usize> = (0..means.ncols()).collect();
        order.sort_by(|&a, &b| keys[a].total_cmp(&keys[b]));
        order
    }

    /// The caller's first row that went into a row of the table.
    pub fn caller_row(&self, row: usize) -> usize {
        let find = |places: &Buffer<u32>| places.iter().position(|&place| place as usize == row);
        self.places.as_ref().and_then(find).unwrap_or(row)
    }

    /// Writes the labels of the caller's rows. Those without weight follow `rule`.
    pub fn write_labels(
        &self,
        labels: &[Label],
        rule: impl FnOnce() -> Rule,
        output: &mut [i32],
        control: &Control,
    ) -> Result<()> {
        let Some(places) = &self.places else {
            parallel::map(
                output.chunks_mut(1 << 16).zip(labels.chunks(1 << 16)),
                |(output, labels)| {
                    output
                        .iter_mut()
                        .zip(labels)
                        .for_each(|(wide, &label)| *wide = label.into());
                },
            );
            return Ok(());
        };
        if places.contains(&ABSENT) {
            rule().predict(&self.rows.scores, &self.frame.matrix, output, control)?;
        }
        let chunks = output.chunks_mut(1 << 16).zip(places.chunks(1 << 16));
        parallel::map(chunks, |(output, places)| {
            for (wide, &place) in output.iter_mut().zip(places) {
                *wide = labels
                    .get(place as usize)
                    .map_or(*wide, |&label| label.into());
            }
        });
        Ok(())
    }
}

/// Numbers the distinct rows with weight in order of appearance, unless all rows are such.
fn place_distinct_rows(rows: &Rows, scale: f64, merging: Merging) -> Option<Buffer<u32>> {
    let has_weight = |row: usize| rows.weight(row) * scale != 0.0;
    if merging
        .duplicates
        .unwrap_or_else(|| duplicates::are_worth_finding(rows))
    {
        let (places, count) = duplicates::number_distinct(rows, has_weight, merging.within);
        return (count < rows.len()).then_some(places);
    }
    parallel::first_failure(rows.weights()?, |weight| weight * scale != 0.0)?;
    let (mut places, mut count) = (Buffer::zeros(rows.len()), 0);
    for (row, place) in places.iter_mut().enumerate() {
        *place = if has_weight(row) { count } else { ABSENT };
        count += u32::from(has_weight(row));
    }
    Some(places)
}

/// Replaces each row's head by the number of heads before that one.
fn number_by_heads(heads: &mut [u32]) {
    let (mut numbers, mut count) = (Buffer::zeros(heads.len()), 0);
    for (row, (number, &head)) in numbers.iter_mut().zip(&*heads).enumerate() {
        *number = count;
        count += u32::from(head as usize == row);
    }
    parallel::map(heads.chunks_mut(1 << 16), |heads| {
        for head in heads {
            *head = numbers[*head as usize];
        }
    });
}

/// The scores and summed weights of the rows that `places` numbers.
fn distinct_rows(rows: &Rows, places: &[u32]) -> (Vec<f64>, Vec<f64>) {
    let (mut scores, mut weights) = (Vec::new(), Vec::new());
    rows.each(0..rows.len(), |row, own| {
        let place = places[row];
        if place as usize == weights.len() {
            memory::reserve(&mut scores, own.len());
            scores.extend_from_slice(own);
            memory::push(&mut weights, rows.weight(row));
        } else if place != ABSENT {
            weights[place as usize] += rows.weight(row);
        }
    });
    (scores, weights)
}
