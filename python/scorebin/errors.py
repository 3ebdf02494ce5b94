"""The exceptions that scorebin raises on purpose."""


class ScoreQuantError(Exception):
    """Base of scorebin's own errors. The name is scorequant's, so that handlers carry over."""


class ContractError(ScoreQuantError, ValueError):
    """The input cannot be used. The message names the cause."""


class RefusalError(ScoreQuantError, ValueError, RuntimeError):
    """The call is well formed, but what it asks for does not exist. The message names a remedy.

    Attributes
    ----------
    counterexample
        scorequant's identifier of the kind of refusal, in the calls on scores; else empty.
    """

    counterexample: str

    def __init__(self, message: str, counterexample: str = "") -> None:
        super().__init__(message, counterexample)
        self.counterexample = counterexample

    def __str__(self) -> str:
        return (
            f"{self.args[0]} [{self.counterexample}]" if self.counterexample else str(self.args[0])
        )


class TooFewBinsError(ContractError, RefusalError):
    """The bins cannot measure every parameter. scorequant raises either base, by the case."""
