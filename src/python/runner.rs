//! Runs a job without the GIL, on our own thread pool, shows its progress and stops it on Ctrl-C.

use std::cell::Cell;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::support::memory::OutOfMemory;
use crate::support::parallel::Control;
use crate::{Error, Result};

pyo3::import_exception!(scorebin.errors, ContractError);
pyo3::import_exception!(scorebin.errors, TooFewBinsError);

/// Below this many nanoseconds of work, waking a pool costs more than it gains.
const SMALL_JOB: usize = 200_000;
const POLL: Duration = Duration::from_millis(50);

static CHOSEN_THREADS: AtomicUsize = AtomicUsize::new(0);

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

/// Runs `job` on `n_threads` threads, by default as many as [`default_threads`].
///
/// `cost` is a rough serial time in nanoseconds. Small jobs run on the calling thread, and so do
/// all if no thread can be started.
pub fn run<T: Send>(
    py: Python<'_>,
    n_threads: Option<usize>,
    cost: usize,
    job: impl FnOnce(&Control) -> Result<T> + Send,
) -> PyResult<T> {
    let control = Control::default();
    let guarded = || match catch_unwind(AssertUnwindSafe(|| job(&control))) {
        Ok(outcome) => outcome.map_err(PyErr::from),
        Err(panic) => Err(match panic.downcast::<OutOfMemory>() {
            Ok(wanted) => PyMemoryError::new_err(format!("cannot allocate {} bytes", wanted.0)),
            Err(_) => PyRuntimeError::new_err(
                "scorebin's core failed unexpectedly; please report this call",
            ),
        }),
    };
    if cost < SMALL_JOB || IS_INLINE.get() {
        return py.detach(guarded);
    }
    // Callers that each ask for one thread must not queue for the same one.
    let pool = Some(n_threads.unwrap_or_else(default_threads))
        .filter(|&count| count > 1)
        .and_then(pool);
    py.detach(|| {
        let (sender, receiver) = channel();
        // A thread that fails to start drops its closure, so the job is only lent to it.
        let pending = Mutex::new(Some(move || drop(sender.send(guarded()))));
        let work = || {
            let taken = pending
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .take();
            if let Some(job) = taken {
                job();
            }
        };
        match pool {
            Some(pool) => pool.in_place_scope(|scope| {
                scope.spawn(|_| work());
                wait(&receiver, &control)
            }),
            None => std::thread::scope(|scope| {
                if std::thread::Builder::new()
                    .spawn_scoped(scope, work)
                    .is_err()
                {
                    work();
                }
                wait(&receiver, &control)
            }),
        }
    })
}

/// Sets the default number of threads, or with `None` leaves it to the environment.
#[pyfunction]
pub fn set_threads(n_threads: Option<usize>) {
    CHOSEN_THREADS.store(n_threads.unwrap_or(0), Ordering::Relaxed);
}

/// What was set; or else what the environment asks for, within what affinity and quotas allow.
#[pyfunction]
pub fn default_threads() -> usize {
    // Reading the quota takes several files, so it is done once in each process.
    static AVAILABLE: Mutex<(u32, usize)> = Mutex::new((0, 1));
    let chosen = CHOSEN_THREADS.load(Ordering::Relaxed);
    if chosen > 0 {
        return chosen;
    }
    let mut available = AVAILABLE.lock().unwrap_or_else(PoisonError::into_inner);
    if available.0 != std::process::id() {
        let count = std::thread::available_parallelism().map_or(1, NonZero::get);
        *available = (std::process::id(), count);
    }
    // OpenMP allows a list, of which the first entry is for the outermost level.
    let read = |name| {
        std::env::var(name)
            .ok()?
            .split(',')
            .next()?
            .trim()
            .parse::<NonZero<usize>>()
            .ok()
    };
    let asked = ["RAYON_NUM_THREADS", "OMP_NUM_THREADS"]
        .into_iter()
        .find_map(read);
    asked.map_or(available.1, |count| count.get().min(available.1))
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
    n_threads: usize,
    pool: Arc<ThreadPool>,
}

/// The lock is only taken under the GIL, so a fork never copies it locked.
fn pool(n_threads: usize) -> Option<Arc<ThreadPool>> {
    static POOLS: Mutex<Vec<CachedPool>> = Mutex::new(Vec::new());
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits its parent's pools but none of their threads.
    let process = std::process::id();
    let is_ours = |cached: &&CachedPool| cached.process == process && cached.n_threads == n_threads;
    if let Some(cached) = pools.iter().find(is_ours) {
        return Some(Arc::clone(&cached.pool));
    }
    let pool = ThreadPoolBuilder::new()
        .num_threads(n_threads)
        .thread_name(|index| format!("scorebin-{index}"))
        .build()
        .map(Arc::new)
        .ok()?;
    pools.push(CachedPool {
        process,
        n_threads,
        pool: Arc::clone(&pool),
    });
    Some(pool)
}
