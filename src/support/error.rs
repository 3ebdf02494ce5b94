//! Every way in which the core can fail.

/// A failure that Python sees as an ordinary exception.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input cannot be used. The message names the cause.
    #[error("{0}")]
    Input(String),
    /// The bins cannot give a regular information matrix. The message names a remedy.
    #[error("{0}")]
    Singular(String),
    /// The caller asked the job to stop.
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;
