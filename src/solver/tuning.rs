//! The tuned constants of the searches. `benches/ablation.py` switches each off in turn.

/// Declares a struct of numbers with their defaults, which can also be set by name.
macro_rules! options {
    ($(#[$about:meta])* $name:ident { $($(#[$reason:meta])* $field:ident: $kind:ty = $value:expr,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy)]
        pub struct $name {
            $($(#[$reason])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $value,)* }
            }
        }

        impl $name {
            /// Returns whether there is such an option.
            pub fn set(&mut self, name: &str, value: f64) -> bool {
                match name {
                    $(stringify!($field) => self.$field = value as $kind,)*
                    _ => return false,
                }
                true
            }
        }
    };
}

options! {
    /// The search from many starts.
    SearchTuning {
        /// Each sample is about this many times the one before: more stages cost more, and fewer
        /// carry poor starts onto large tables.
        growth: f64 = 6.0,
        /// The most batches of starts. Flat landscapes, such as Gaussian ones, need several.
        max_batches: usize = 3,
        /// Rows drawn for each new centre, of which the one that lowers the error most is kept.
        centre_trials: usize = 3,
        /// The share of the centres that a start adds and merges away at once. Batch steps alone
        /// cannot carry a centre from one region to another.
        relocated_share: f64 = 0.17,
        /// Batch steps for each candidate on each sample: enough to rank them, not to converge.
        steps_per_stage: usize = 20,
        /// The same for the first look at the whole table, where steps cost most.
        first_steps: usize = 5,
        /// A table of this many rows gets one batch of candidates, and a smaller one up to four.
        crowded_rows: f64 = 1e6,
        /// Candidates that disagree on at most this share of the rows count as one.
        same_within: f64 = 0.04,
        /// A candidate this many sampling errors behind another is dropped.
        lag_errors: f64 = 1.5,
        /// Batches of jolts of the best partition, on tables so small that single rows shape optima.
        jolt_batches: usize = 3,
        /// Whether the rest get more steps if the leaders drift.
        second_chance: usize = 1,
    }
}

options! {
    /// The candidates for a profiled rule.
    RuleTuning {
        /// The least nuisance information that bins may keep, in units of its sampling noise. Less
        /// gains on the training rows and loses on new ones.
        noise_floor: f64 = 15.0,
        /// From so many rows times bins times columns on, batch steps replace the exchange, and a
        /// fresh start has one seeding. On smaller tables single rows shape the bold rules.
        large_table: usize = 5_000_000,
        /// Seedings of the fresh start at each blend.
        fresh_starts: usize = 4,
        /// Whether each blend also goes on from the one before.
        continuation: usize = 1,
        /// Scans of the exchange for a candidate, and for the final rule. A rule does not need the
        /// last few moves that stability does.
        candidate_scans: usize = 6,
        final_scans: usize = 30,
        /// Secant steps that make a rule's own labels keep what the exchange's did.
        balancing_steps: usize = 3,
        /// The most batch steps from a start, and how many in a row may gain nothing.
        max_steps: usize = 60,
        patience: usize = 10,
        /// A gain below this share of the table's noise counts as nothing.
        slight: f64 = 0.5,
        /// The share of their last move that the centres run ahead.
        momentum: f64 = 0.5,
        /// The tilt moves as if the bins kept this much more of each nuisance. Below one it swings.
        damping: f64 = 1.5,
        /// The share of the way that the rest of the metric moves in a step.
        pace: f64 = 0.5,
        /// On more rows than this, the fresh start of a refit is made on a sample.
        largest_fresh_start: usize = 400_000,
    }
}
