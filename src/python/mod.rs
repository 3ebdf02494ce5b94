//! The private extension module `scorebin._core`: conversions only, no logic.

// PyO3 extracts arguments by value.
#![allow(clippy::needless_pass_by_value)]

mod analysis;
mod arrays;
mod certify;
mod distance;
mod fit;
mod partition;
mod runner;
mod scores;
mod task;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(runner::set_inline, module)?)?;
    analysis::register(module)?;
    arrays::register(module)?;
    certify::register(module)?;
    distance::register(module)?;
    scores::register(module)?;
    partition::register(module)?;
    fit::register(module)?;
    Ok(())
}
