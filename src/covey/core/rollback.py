"""A fit that fails or is interrupted leaves the estimator as it was."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(method: Method) -> Method:
    """Put the estimator's attributes back if `method` raises. It must replace their values, and never edit them."""

    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before = vars(self).copy()
        try:
            return method(self, *arguments, **keywords)
        except BaseException as error:
            if getattr(error, "fitted_estimator", None) is not self:
                self.__dict__ = before  # in one step, so that a second Ctrl-C cannot split it
            raise

    return cast(Method, guarded)


def interrupt_after_fitting(estimator: Any) -> KeyboardInterrupt:
    """The Ctrl-C to raise once the estimator holds a search's best so far. It undoes only the fits round this one."""
    interrupt = KeyboardInterrupt()
    vars(interrupt)["fitted_estimator"] = estimator
    return interrupt
