"""What every model shares: settings in `__init__`, and learned state in names that end in an underscore."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np


class Model:
    """Base of the models. Its state is plain data, which is what gets pickled and saved."""

    _LEARNED: ClassVar[tuple[str, ...]]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, as keyword arguments of the constructor."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        """Change settings. The model forgets what it learned under the old ones."""
        changed = type(self)(**self.get_params() | settings)
        self.__dict__ = changed.__dict__
        return self

    def __repr__(self) -> str:
        defaults = type(self)().get_params()
        settings = self._plain_settings()
        changed = (f"{name}={value!r}" for name, value in settings.items() if value != defaults[name])
        return f"{type(self).__name__}({', '.join(changed)})"

    def _plain_settings(self) -> dict[str, Any]:
        """The settings, with Python's numbers and tuples in place of NumPy's and of other sequences."""
        return {name: _plain(value) for name, value in self.get_params().items()}

    @property
    def _fitted(self) -> bool:
        return hasattr(self, self._LEARNED[0])

    def _check_fitted(self) -> None:
        if not self._fitted:
            raise ValueError(f"this {type(self).__name__} is not trained; call fit first")

    def _learn(self, learned: dict[str, Any]) -> None:
        """Replace all learned state at once, and drop whatever was cached from the old."""
        self.__dict__ = self.get_params() | {name: learned[name] for name in self._LEARNED}

    def _check_learned(self) -> None:
        """Raise ValueError if state from a file does not fit together."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        learned = {name: getattr(self, name) for name in self._LEARNED} if self._fitted else {}
        return {"settings": self._plain_settings(), "learned": learned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state["settings"])
        if missing := self.get_params().keys() - state["settings"].keys():  # today's default may not be what it had
            raise ValueError(f"the settings lack {', '.join(sorted(missing))}")
        if state["learned"]:
            self._learn(state["learned"])
            self._check_learned()


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_plain, value)) if isinstance(value, list | tuple | range) else value
