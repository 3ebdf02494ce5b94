//! Runs a job without the GIL, on our own thread pool, shows its progress and stops it on Ctrl-C.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::support::parallel::Control;
use crate::{Error, Result};

pyo3::import_exception!(scorebin.errors, ContractError);
pyo3::import_exception!(scorebin.errors, TooFewBinsError);

/// Below this many nanoseconds of work, waking a pool costs more than it gains.
const SMALL_JOB: usize = 200_000;
const POLL: Duration = Duration::from_millis(50);

thread_local! {
    static IS_INLINE: Cell<bool> = const { Cell::new(false) };
}

/// Sets whether this thread runs all its jobs itself, and returns the setting before.
///
/// A scheduler that has its own threads, as Dask does, gets one core for each task that way.
#[pyfunction]
pub fn set_inline(is_inline: bool) -> bool {
    IS_INLINE.replace(is_inline)
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(message) => ContractError::new_err(message),
            Error::Singular(message) => {
                TooFewBinsError::new_err((message, "CE-DS-MARGINS-RANK-VACUITY-001"))
            }
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Runs `job` on `n_threads` threads, by default as many as affinity and quotas allow.
///
/// `cost` is a rough serial time in nanoseconds. Small jobs run on the calling thread.
pub fn run<T: Send>(
    py: Python<'_>,
    n_threads: Option<usize>,
    cost: usize,
    job: impl FnOnce(&Control) -> Result<T> + Send,
) -> PyResult<T> {
    let control = Control::default();
    let guarded = || match catch_unwind(AssertUnwindSafe(|| job(&control))) {
        Ok(outcome) => outcome.map_err(PyErr::from),
        Err(_) => Err(PyRuntimeError::new_err(
            "scorebin's core failed unexpectedly; please report this call",
        )),
    };
    if cost < SMALL_JOB || IS_INLINE.get() {
        return py.detach(guarded);
    }
    // Callers that each ask for one thread must not queue for the same one.
    let pool = (n_threads != Some(1))
        .then(|| pool(n_threads))
        .transpose()?;
    py.detach(|| {
        let (sender, receiver) = channel();
        let work = move || drop(sender.send(guarded()));
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                scope.spawn(|_| work());
                wait(&receiver, &control)
            }),
            None => std::thread::scope(|scope| {
                scope.spawn(work);
                wait(&receiver, &control)
            }),
        }
    })
}

/// Python delivers signals to its main thread only, so the caller does the polling.
fn wait<T>(receiver: &Receiver<PyResult<T>>, control: &Control) -> PyResult<T> {
    loop {
        match receiver.recv_timeout(POLL) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted.into()),
            Err(RecvTimeoutError::Timeout) => {
                Python::attach(|py| poll(py, control)).inspect_err(|_| control.cancel())?;
            }
        }
    }
}

fn poll(py: Python<'_>, control: &Control) -> PyResult<()> {
    py.check_signals()?;
    py.import("scorebin._base.progress")?
        .call_method1("count_steps", control.progress())
        .map(drop)
}

struct CachedPool {
    process: u32,
    n_threads: Option<usize>,
    pool: Arc<ThreadPool>,
}

/// The lock is only taken under the GIL, so a fork never copies it locked.
fn pool(n_threads: Option<usize>) -> PyResult<Arc<ThreadPool>> {
    static POOLS: Mutex<Vec<CachedPool>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits its parent's pools but none of their threads.
    let process = std::process::id();
    let is_ours = |cached: &&CachedPool| cached.process == process && cached.n_threads == n_threads;
    if let Some(cached) = pools.iter().find(is_ours) {
        return Ok(Arc::clone(&cached.pool));
    }
    let available = || std::thread::available_parallelism().map_or(1, NonZero::get);
    let pool = ThreadPoolBuilder::new()
        .num_threads(n_threads.unwrap_or_else(available))
        .thread_name(|index| format!("scorebin-{index}"))
        .build()
        .map(Arc::new)
        .map_err(|error| PyRuntimeError::new_err(format!("cannot start threads: {error}")))?;
    pools.push(CachedPool {
        process,
        n_threads,
        pool: Arc::clone(&pool),
    });
    Ok(pool)
}
