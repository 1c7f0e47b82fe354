"""A progress bar with the time left, on a terminal only."""

import sys
from typing import Any


class ProgressBar:
    def __init__(self, *, wanted: bool = True) -> None:
        self._wanted = wanted and sys.stderr.isatty()
        self._bar: Any = None
        self._stage = ""

    def show(self, stage: str, done: int, total: int) -> None:
        if not self._wanted:
            return
        if stage != self._stage:
            from tqdm import tqdm

            self.__exit__()
            layout = "{desc} {percentage:3.0f}% |{bar}| {remaining} left"
            self._stage, self._bar = (
                stage,
                tqdm(desc=stage, total=total, bar_format=layout, leave=False, smoothing=0),
            )
        self._bar.total = total
        self._bar.update(min(done, total) - self._bar.n)

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
