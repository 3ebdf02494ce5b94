//! The private extension module `scorebin._core`: conversions only, no logic.

// PyO3 extracts arguments by value.
#![allow(clippy::needless_pass_by_value)]

mod analysis;
mod arrays;
mod certify;
mod distance;
mod fit;
mod likelihood;
mod partition;
mod runner;
mod scores;
mod task;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(runner::set_inline, module)?)?;
    module.add_function(wrap_pyfunction!(runner::set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(runner::default_threads, module)?)?;
    let bits = crate::support::width::bits();
    module.add(
        "VECTOR_BITS",
        bits.map_err(|error| PyImportError::new_err(error.to_string()))?,
    )?;
    analysis::register(module)?;
    arrays::register(module)?;
    certify::register(module)?;
    distance::register(module)?;
    likelihood::register(module)?;
    scores::register(module)?;
    partition::register(module)?;
    fit::register(module)?;
    Ok(())
}
