//! Searching for the best partition of a [`Problem`](crate::solver::problem::Problem).

mod band;
pub mod exchange;
pub mod lloyd;
mod partition;
pub mod problem;
pub mod sample;
pub mod search;
mod shake;
pub mod starts;
pub mod strategy;
pub mod tuning;

pub use self::partition::Partition;

#[cfg(test)]
pub(crate) mod tests {
    use rand::RngExt;

    use super::Partition;
    use crate::data::frame::{Frame, FrameOptions};
    use crate::data::rows::Rows;
    use crate::data::table::Table;
    use crate::measure::criterion::Criterion;
    use crate::support::parallel::Control;

    /// A table of three columns, whose weights lie between `least` and 3, with a random partition.
    pub fn example(
        seed: u64,
        n_rows: usize,
        least: f64,
        interest: &[usize],
    ) -> (Table, Criterion, Partition) {
        let mut random = super::search::stream(seed, 0);
        let scores: Vec<f64> = (0..3 * n_rows)
            .map(|_| random.random_range(-1.0..2.0))
            .collect();
        let weights: Vec<f64> = (0..n_rows)
            .map(|_| random.random_range(least..3.0))
            .collect();
        let rows = Rows::new(&scores, 3, Some(&weights)).unwrap();
        let options = FrameOptions {
            interest: interest.to_vec(),
            ..FrameOptions::default()
        };
        let frame = Frame::new(&rows, &options, &Control::default()).unwrap();
        let table = Table::new(&rows, &frame.matrix, frame.total_weight.recip());
        let partition = Partition::new(
            &table,
            (0..n_rows).map(|_| random.random_range(0..5)).collect(),
            5,
        );
        (table, Criterion::of(&frame), partition)
    }
}
